"""A rounded model as a header for microcontrollers: a table of integers and its interpreter."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2
import numpy as np
from scipy.special import logit

from evoens.models.embedded.inputs import category_integers, check_rounded, is_plain
from evoens.models.embedded.packing import Packing
from evoens.models.embedded.scales import HIGHEST, Scale
from evoens.models.export.c_text import check_identifier, code_entries, guarded, literal
from evoens.models.table_model import TableModel

_MEANINGS = {
    "identity": "{name}_scores gives one number, which times {NAME}_SCORE_STEP is the prediction.",
    "log": "{name}_scores gives one number, which times {NAME}_SCORE_STEP is the natural LOGARITHM "
    "of the prediction.",
    "logistic": "{name}_label gives the index of the class. {name}_scores gives one number, which "
    "times {NAME}_SCORE_STEP is the log odds of class 1.",
    "softmax": "{name}_label gives the index of the class. {name}_scores gives a number for each "
    "class, which times {NAME}_SCORE_STEP is its log probability, plus a constant.",
}


def to_embedded(model: TableModel, name: str) -> bytes:
    """The bytes of the header, whose functions start with `name`."""
    check_identifier(name)
    check_rounded(model)
    packing, words = Packing(model), {"name": name, "NAME": name.upper()}
    recoded = _texts_and_integers(model)
    known = [(column, code, text) for column in recoded for text, code in recoded[column]]
    odds_behind = np.rint(2**16 * np.exp(-model.step * 2.0 ** np.arange(16))).clip(max=2**16 - 1)
    body = _template().render(
        packing=packing,
        inputs=[_input(model, column, recoded.get(column)) for column in packing.columns],
        meaning=_MEANINGS[model.trees.link].format(**words),
        n_columns=model.trees.n_features,
        n_outputs=len(model.trees.bias),
        index="uint8_t" if packing.test_bits < 8 else "unsigned",
        trees_at=len(packing.cuts) * packing.cut_bytes + len(packing.sets) * packing.set_bytes,
        step=model.step,
        start=int(packing.starts[0]),
        highest_of_first=int(np.floor(logit(model.threshold) / model.step).clip(-HIGHEST, HIGHEST)),
        odds_behind=odds_behind.astype("<u2").tobytes(),
        classes=None if model.classes is None else list(model.classes),
        columns=model.names,
        categories=[text for _, _, text in known] if recoded else None,
        code_entries=code_entries(known),
        **words,
    )
    return guarded(body, name).encode()


def _texts_and_integers(model: TableModel) -> dict[int, list[tuple[str, int]]]:
    """For each column that is passed as codes, those of its categories."""

    def text_of(column: int, code: int) -> str:
        value = model.categories[column][code] if column in model.categories else code
        return _number(value) if isinstance(value, float) else str(value)

    return {
        column: [(text_of(column, code), integer) for code, integer in integers.items()]
        for column, integers in category_integers(model).items()
        if not is_plain(model, column)
    }


def _input(model: TableModel, column: int, codes: list[tuple[str, int]] | None) -> str:
    """How a column's integer is made."""
    value = literal(model.names[column]) if model.names else f"column {column}"
    if codes is not None:
        listed = "".join(f"{integer} for {literal(text)}, " for text, integer in codes)
        return f"x[{column}] = the code of {value}: {listed}-1 for any other"
    scale = Scale(*model.scales.get(column, ()))
    if scale == Scale():
        return f"x[{column}] = {value}"
    if scale.offset:
        value = f"({value}{_plus(-scale.offset)})"
    return f"x[{column}] = round({value} * {_number(scale.factor)})"


def _number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def _plus(number: float) -> str:
    return f" {'-' if number < 0 else '+'} {_number(abs(number))}" if number else ""


def _width(texts: Iterable[object]) -> int:
    """The bytes of the longest text, with its NUL."""
    return 1 + max((len(str(text).encode()) for text in texts), default=0)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["literal"] = literal
    return environment.get_template("embedded.h.jinja", globals={"plus": _plus, "width": _width})
