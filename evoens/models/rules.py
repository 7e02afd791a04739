"""A small model in words: what `describe` prints, and `plot_trees` draws."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from evoens.models.questions import Question, number_text, question_at, value_text
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF

_WIDTH = 72  # of a rule, beyond which a list of categories goes on in the next line
_MOST_DECIMALS, _MOST_PLAIN = 8, 1e15  # beyond these, an amount has an exponent
_INDENT = "|   "


@dataclass(frozen=True, eq=False)
class Rules:
    """The wording of each part of a model.

    `takes_gaps` is False if it refuses missing values, and `is_prepared` says that its columns are
    the output of a pipeline's steps.
    """

    model: TableModel
    takes_gaps: bool = True
    is_prepared: bool = False

    def __post_init__(self) -> None:
        self.model.trees._check_indices()

    @property
    def multiplies(self) -> bool:
        """Whether leaves are shown as factors, which are easier to read than their logarithms."""
        return self.model.trees.link == "log"

    def headings(self) -> dict[int, str]:
        """Each tree's heading by its root, with the trees of a class together."""
        trees, headings = self.model.trees, {}
        for number, tree in enumerate(np.argsort(trees.outputs, kind="stable"), 1):
            whose = f", for {self._labels[trees.outputs[tree]]}" if len(trees.bias) > 1 else ""
            headings[int(trees.roots[tree])] = f"Tree {number}{whose}"
        return headings

    def question(self, node: int) -> Question | None:
        """None at a leaf."""
        if self.model.trees.feature[node] == LEAF:
            return None
        return question_at(self.model, node, self.takes_gaps)

    def effect(self, leaf: int) -> str:
        """What a leaf does, such as "+0.25" or "x 1.28"."""
        value = self.model.trees.value[leaf]
        return f"x {self._amount(value)}" if self.multiplies else self._amount(value, "+")

    def share(self, node: int, root: int) -> str:
        """The share of the fit's rows that reach a node; empty if that is not known."""
        if (counts := self.model.trees.counts) is None:
            return ""
        share = counts[node] / counts[root]
        return "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"

    def arithmetic(self) -> list[str]:
        """Lines that say how the leaves make a prediction."""
        trees, labels = self.model.trees, self._labels
        starts = [self._amount(bias) for bias in trees.bias]
        which = "the tree" if trees.n_trees == 1 else f"each of the {trees.n_trees} trees"
        step = "multiply by one factor" if self.multiplies else "add one number"
        then = f", and {step} from {which}." if trees.n_trees else ". There is no tree."
        if trees.link == "softmax":
            return [
                f"Start with a score for each class{then}",
                *(f"  {label}: {start}" for label, start in zip(labels, starts, strict=True)),
                "Predict the class with the highest score.",
                "A class's probability is exp(score), divided by the sum of that over the classes.",
            ]
        if trees.link != "logistic":
            return [f"Start with {starts[0]}{then}", "The result is the prediction."]
        threshold = self.model.threshold
        cut = "0" if threshold == 0.5 else f"{logit(threshold):.4g} (probability {threshold:.4g})"
        return [
            f"Start with a score of {starts[0]}{then}",
            f"The score is the log odds of {labels[1]}: its probability is 1 / (1 + exp(-score)).",
            f"Predict {labels[1]} if the score is above {cut}, and otherwise {labels[0]}.",
        ]

    def notes(self) -> list[str]:
        """Lines that say how to read the trees."""
        trees = self.model.trees
        notes = {
            "The trees read the columns that preprocessing_ makes, not the raw ones.": (
                self.is_prepared
            ),
            "x[i] is the column at position i, counted from 0.": self.model.names is None,
            "A missing value fails every test that does not mention it.": self.takes_gaps,
            "An unseen category is in no list.": bool(trees.categories),
            "The model holds no counts, so the share of rows in each leaf is not known.": (
                trees.counts is None
            ),
        }
        return [note for note, applies in notes.items() if applies and trees.n_trees]

    @cached_property
    def _labels(self) -> list[str]:
        classes = self.model.classes
        labels = range(max(2, len(self.model.trees.bias))) if classes is None else classes
        return [f"class {value_text(label)}" for label in labels]

    @cached_property
    def _decimals(self) -> int:
        """Enough for three digits of a typical leaf, or six of a bias alone."""
        trees = self.model.trees
        if trees.value.any():
            typical = np.median(np.abs(trees.value[trees.value != 0]))
        else:
            typical = np.abs(trees.bias).max() / 1000 or 1.0
        return max(0, 2 - int(np.floor(np.log10(typical))))

    def _amount(self, value: float, sign: str = "") -> str:
        if self.multiplies:
            digits = max(4, self._decimals + 1)
            factor = float(f"{np.exp(value):.{digits}g}")
            if 0.1 <= factor < 10:  # most are, and line up with equal decimals
                return f"{factor:.{digits - 1}f}"
            return number_text(factor)
        if self._decimals > _MOST_DECIMALS or abs(value) >= _MOST_PLAIN:
            return f"{value:{sign}.6g}"
        return f"{value:{sign}z.{self._decimals}f}"


def as_text(rules: Rules) -> str:
    """The whole model, with each tree as nested ifs."""
    has_counts = rules.model.trees.counts is not None
    titles = "factor" if rules.multiplies else "adds", "rows" * has_counts
    blocks = [
        [(heading, *titles), *_lines(rules, root, root, "  ")]
        for root, heading in rules.headings().items()
    ]
    rows = [line for block in blocks for line in block if line[1]]
    widths = [max((_width(line[part]) for line in rows), default=0) for part in range(3)]

    def aligned(rule: str, effect: str, share: str, filler: str) -> str:
        if not effect:
            return rule
        leader = filler * (widths[0] - _width(rule) + 2)
        return f"{rule} {leader} {effect:>{widths[1]}}  {share:>{widths[2]}}".rstrip()

    paragraphs = [rules.arithmetic(), rules.notes()] + [
        [aligned(*heading, " "), *(aligned(*line, ".") for line in lines)]
        for heading, *lines in blocks
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def wrapped(phrases: Iterable[str], width: float, measure: Callable[[str], float]) -> list[str]:
    """Lines of at most this width, unless a phrase alone is wider."""
    lines: list[str] = []
    for phrase in phrases:
        if lines and measure(f"{lines[-1]} {phrase}") <= width:
            lines[-1] += f" {phrase}"
        else:
            lines.append(phrase)
    return lines


def _lines(rules: Rules, node: int, root: int, indent: str) -> Iterator[tuple[str, str, str]]:
    """Each line of a subtree, with the effect and the share if it ends in a leaf."""
    keyword = "if"
    while question := rules.question(node):
        first, *others = question.phrases()
        room = max(_WIDTH - len(indent), _WIDTH // 2)
        texts = wrapped([f"{keyword} {first}", *others], room, _width)
        *above, last = [indent + texts[0], *(f"{indent}{_INDENT}    {t}" for t in texts[1:])]
        yield from ((text, "", "") for text in above)
        if rules.model.trees.feature[question.yes] == LEAF:
            yield last, rules.effect(question.yes), rules.share(question.yes, root)
        else:
            yield last, "", ""
            yield from _lines(rules, question.yes, root, indent + _INDENT)
        node, keyword = question.no, "else if"
    yield (
        indent + ("always" if node == root else "else"),
        rules.effect(node),
        rules.share(node, root),
    )


def _width(text: str) -> int:
    """In a terminal, where an accent takes no room and a Chinese character twice the usual."""
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)
