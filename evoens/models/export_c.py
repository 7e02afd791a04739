"""A small model as a C99 header that includes nothing and allocates nothing.

A user's names appear only inside string literals, never in comments or identifiers.
"""

import hashlib
import re
import string
from collections.abc import Iterable

import numpy as np
from scipy.special import logit

from evoens.models.table_model import TableModel, is_text
from evoens.models.tree_sum import LEAF

_LONGEST_STRING = 4095  # that C99 promises to compile
# Without ?, * and /, which could form a trigraph or look like the end of a comment.
_SAFE = frozenset((string.ascii_letters + string.digits + " _-+.,:;=<>()[]%&'!").encode())

_HEADER = """\
/* Made by evoens. A row x holds {NAME}_COLUMNS floats, with NAN for a missing value.
   Do not compile with -ffast-math, which ignores NAN. */
#ifndef {guard}
#define {guard}
#define {NAME}_COLUMNS {columns}
{body}#endif
"""

_NAMES = """
static inline const char *{name}_{kind}_name(int i) {{
  static const char *const names[] = {{{texts}}};
  return i >= 0 && i < {count} ? names[i] : 0;
}}
"""

_CODE = """
/* The number to put in x[column] for a UTF-8 text; -1 if the text is unknown or NULL. */
static inline float {name}_code(int column, const char *text) {{
  static const struct {{ int column; float code; const char *text; }} known[] = {{
    {entries}}};
  for (int i = 0; text && i < {count}; i++) {{
    const char *a = text, *b = known[i].text;
    if (known[i].column != column) continue;
    while (*a && *a == *b) a++, b++;
    if (*a == *b) return known[i].code;
  }}
  return -1;
}}
"""

_REGRESSION = """
static inline double {name}_predict(const float *x) {{
  double p[1];
{sums}  return p[0];
}}
"""

_CLASSIFICATION = """
/* e to the power of s, for s <= 0: halve s, sum the series, and square back. */
static inline double {name}_exp(double s) {{
  double e = 1;
  int halvings = 0;
  if (s < -700) return 0;
  for (; s < -0.5; halvings++) s /= 2;
  for (int i = 14; i; i--) e = 1 + e * s / i;
  while (halvings--) e *= e;
  return e;
}}

/* Fills p with {NAME}_CLASSES probabilities, and returns the index of the predicted class. */
static inline int {name}_predict(const float *x, double *p) {{
  double top, total = 0;
  int best = 0;
{sums}  for (int i = 1; i < {NAME}_CLASSES; i++) if (p[i] > p[best]) best = i;
  top = p[best];
{threshold}  for (int i = 0; i < {NAME}_CLASSES; i++) total += p[i] = {name}_exp(p[i] - top);
  for (int i = 0; i < {NAME}_CLASSES; i++) p[i] /= total;
  return best;
}}
"""


def to_c(model: TableModel, name: str) -> bytes:
    """The bytes of the header, whose functions start with `name`."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier that starts with a letter, got {name!r}")
    words = {"name": name, "NAME": name.upper()}
    body = ""
    if model.classes is not None:
        body += f"#define {name.upper()}_CLASSES {len(model.classes)}\n"
        body += _names(name, "class", model.classes)
    if model.names is not None:
        body += _names(name, "column", model.names)
    body += _codes(model, name)
    if model.classes is None:
        body += _REGRESSION.format(sums=_sums(model), **words)
    else:
        cut = float(logit(model.threshold))
        threshold = f"  best = p[1] > {cut!r};\n" if cut else ""
        body += _CLASSIFICATION.format(sums=_sums(model), threshold=threshold, **words)
    # Two models of one name must clash, rather than the second be skipped.
    guard = f"{name.upper()}_{hashlib.sha256(body.encode()).hexdigest()[:8].upper()}_H"
    return _HEADER.format(guard=guard, columns=model.trees.n_features, body=body, **words).encode()


def _names(name: str, kind: str, names: Iterable[object]) -> str:
    texts = [_literal(text) for text in names]
    return _NAMES.format(name=name, kind=kind, texts=", ".join(texts), count=len(texts))


def _codes(model: TableModel, name: str) -> str:
    """The function from text to codes. It lists just the categories that some split names."""
    text = {column for column, values in model.categories.items() if is_text(values)}
    if not text:
        return ""
    named = {
        (int(model.trees.feature[node]), code)
        for node, codes in model.trees.categories.items()
        for code in codes
    }
    known = [(c, code, _literal(model.categories[c][code])) for c, code in named if c in text]
    if len({(column, literal) for column, _, literal in known}) < len(known):
        raise ValueError("two categories of one column have the same text")
    entries = [f"{{{column}, {code}, {literal}}}" for column, code, literal in sorted(known)]
    entries = entries or ['{-1, -1, ""}']  # C has no empty array
    return _CODE.format(name=name, entries=",\n    ".join(entries), count=len(entries))


def _sums(model: TableModel) -> str:
    """A statement for each bias and each tree. Of two classes, the first has the score 0."""
    trees = model.trees
    shift = int(trees.link == "logistic")
    lines = [f"p[{i}] = {bias!r};" for i, bias in enumerate([0] * shift + trees.bias.tolist())]
    for root, output in zip(trees.roots, trees.outputs, strict=True):
        lines.append(f"p[{output + shift}] += {_subtree(model, root)};")
    if not trees.n_trees:
        lines.append("(void)x;")
    return "".join(f"  {line}\n" for line in lines)


def _subtree(model: TableModel, node: int, nested: bool = False) -> str:
    trees = model.trees
    if trees.feature[node] == LEAF:
        return f"{np.float32(trees.value[node])!s}f"
    left, right = (_subtree(model, side[node], True) for side in (trees.left, trees.right))
    column = int(trees.feature[node])
    if node in trees.categories:
        categories, numbers = model.categories.get(column, ()), trees.categories[node]
        if not is_text(categories):
            numbers = tuple(categories[code] for code in numbers)
        choice = " || ".join(f"x[{column}] == {_exact(number)}" for number in numbers)
        choice += f" ? {left} : {right}"
    elif trees.missing_left[node]:  # NAN fails every comparison
        choice = f"x[{column}] > {_exact(trees.threshold[node])} ? {right} : {left}"
    else:
        choice = f"x[{column}] <= {_exact(trees.threshold[node])} ? {left} : {right}"
    return f"({choice})" if nested else choice


def _exact(number: float) -> str:
    """A float32 as a constant that no compiler may round otherwise."""
    number = float(number)
    if number.is_integer() and abs(number) < 2**15:
        return str(int(number))
    return re.sub(r"\.?0*p", "p", number.hex()) + "f"


def _literal(value: object) -> str:
    text = str(value).encode()
    if b"\0" in text or len(text) > _LONGEST_STRING:
        raise ValueError(
            f"a C string cannot hold {str(value)!r:.60}, which has a NUL character or more than "
            f"{_LONGEST_STRING} bytes"
        )
    return '"' + "".join(chr(byte) if byte in _SAFE else f"\\{byte:03o}" for byte in text) + '"'
