"""A small model as a header for C99 and C++11 that includes nothing and allocates nothing.

A user's names appear only inside string literals, never in comments or identifiers.
"""

from collections.abc import Iterable
from decimal import Decimal

import numpy as np
from scipy.special import logit

from evoens.models.export.c_text import check_identifier, code_entries, guarded, literal
from evoens.models.export.common import check_float32_input, left_codes, text_columns
from evoens.models.families import LARGEST_FLOAT32, Family, Logistic, LogLink, Softmax
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF

_HEADER = """\
/* Made by evoens. A row x holds {NAME}_COLUMNS floats, with NAN for a missing value.
   Do not compile with -ffast-math, which ignores NAN. */
#define {NAME}_COLUMNS {columns}
"""

_NAMES = """
static inline const char *{name}_{kind}_name(int i) {{
  static const char *const names[] = {{{texts}}};
  return i >= 0 && i < {count} ? names[i] : 0;
}}
"""

_CODE = """
/* The number to put in x[column] for a UTF-8 text; -1 if it is unknown, NAN for NULL. */
static inline float {name}_code(int column, const char *text) {{
  static const struct {{ int column; float code; const char *text; }} known[] = {{
    {entries}}};
  float zero = 0;
  if (!text) return zero / zero;
  for (int i = 0; i < {count}; i++) {{
    const char *a = text, *b = known[i].text;
    if (known[i].column != column) continue;
    while (*a && *a == *b) a++, b++;
    if (*a == *b) return known[i].code;
  }}
  return -1;
}}
"""

_EXP = """
/* e to the power of s: divide s by 2^16, sum the series, and square back. With m as the
   power less 1, no digits are lost, and no rounding makes a larger s give less. */
static inline double {name}_exp(double s) {{
  double t = (s < 0 ? -s : s) / 65536, m = 0;
  for (int i = 7; i; i--) m = (1 + m) * t / i;
  for (int i = 0; i < 16; i++) m *= m + 2;
  return s < 0 ? 1 / (1 + m) : 1 + m;
}}
"""

_TREES = """
/* Adds the trees to the scores p, of either precision. */
#define {NAME}_ADD_TREES(x, p) \\
  {trees}
"""

_VALUE = """
static inline double {name}_predict(const float *x) {{
  double p[1] = {{{biases}}};
  {NAME}_ADD_TREES(x, p)
"""

_CLASSES = """
/* The index of the predicted class. It adds in floats, and so needs no routines for doubles. */
static inline int {name}_label(const float *x) {{
  float p[] = {{{float_biases}}};
  int best = 0;
  {NAME}_ADD_TREES(x, p)
  {float_choice}
  return best;
}}

/* Fills p with {NAME}_CLASSES probabilities, and returns the index of the predicted class. */
static inline int {name}_predict(const float *x, double *p) {{
  int best = 0;
  {set_biases}
  {NAME}_ADD_TREES(x, p)
  {choice}
"""

_HIGHEST = "for (int i = 1; i < {NAME}_CLASSES; i++) if (p[i] > p[best]) best = i;"

_LOGISTIC = """\
  p[1] = 1 / (1 + {name}_exp(-p[0]));
  p[0] = 1 / (1 + {name}_exp(p[0]));
  return best;
}}
"""

_SOFTMAX = """\
  double top = p[best], total = 0;
  for (int i = 0; i < {NAME}_CLASSES; i++) total += p[i] = {name}_exp(p[i] - top);
  for (int i = 0; i < {NAME}_CLASSES; i++) p[i] /= total;
  return best;
}}
"""

_PREDICT = {
    Family: _VALUE + "  return p[0];\n}}\n",
    LogLink: _EXP + _VALUE + "  return {name}_exp(p[0]);\n}}\n",
    Logistic: _EXP + _CLASSES + _LOGISTIC,
    Softmax: _EXP + _CLASSES + _SOFTMAX,
}


def to_c(model: TableModel, name: str) -> bytes:
    """The bytes of the header, whose functions start with `name`."""
    check_identifier(name)
    check_float32_input(model, "The C header")
    text = text_columns(model)
    words = {"name": name, "NAME": name.upper()}
    body = _HEADER.format(columns=model.trees.n_features, **words)
    if model.classes is not None:
        body += f"#define {name.upper()}_CLASSES {len(model.classes)}\n"
        body += _names(name, "class", model.classes)
    if model.names is not None:
        body += _names(name, "column", model.names)
    if text:
        body += _codes(model, name, text)
    body += _TREES.format(trees=" \\\n  ".join(_sums(model, text)), **words)
    body += _PREDICT[type(model.trees.family)].format(**_starts_and_choices(model, name), **words)
    return guarded(body, name).encode()


def _starts_and_choices(model: TableModel, name: str) -> dict[str, str]:
    """How the scores start and how the class follows from them, in doubles and in floats."""
    biases = model.trees.bias.tolist()
    choice = float_choice = _HIGHEST.format(NAME=name.upper())
    if len(biases) == 1:
        cut = float(logit(model.threshold).clip(-LARGEST_FLOAT32, LARGEST_FLOAT32))
        choice, float_choice = f"best = p[0] > {cut!r};", f"best = p[0] > {_float(cut)};"
    return {
        "biases": ", ".join(map(repr, biases)),
        "float_biases": ", ".join(map(_float, biases)),
        "set_biases": " ".join(f"p[{i}] = {bias!r};" for i, bias in enumerate(biases)),
        "choice": choice,
        "float_choice": float_choice,
    }


def _names(name: str, kind: str, names: Iterable[object]) -> str:
    texts = [literal(text) for text in names]
    return _NAMES.format(name=name, kind=kind, texts=", ".join(texts), count=len(texts))


def _codes(model: TableModel, name: str, text: set[int]) -> str:
    """The function from text to codes. It lists just the categories that some split names."""
    named = {
        (int(model.trees.feature[node]), code)
        for node in model.trees.categories
        for code in left_codes(model, node)
    }
    entries = code_entries([(c, code, model.categories[c][code]) for c, code in named if c in text])
    return _CODE.format(name=name, entries=",\n    ".join(entries), count=len(entries))


def _sums(model: TableModel, text: set[int]) -> list[str]:
    """A statement for each tree."""
    trees = zip(model.trees.roots, model.trees.outputs, strict=True)
    lines = [f"p[{output}] += {_subtree(model, text, root)};" for root, output in trees]
    return lines if any("x[" in line for line in lines) else [*lines, "(void)x;"]


def _subtree(model: TableModel, text: set[int], node: int, nested: bool = False) -> str:
    trees = model.trees
    if trees.feature[node] == LEAF:
        return _float(trees.value[node])
    left, right = (_subtree(model, text, side[node], True) for side in (trees.left, trees.right))
    column = int(trees.feature[node])
    x = f"x[{column}]"
    if node in trees.categories:
        numbers = left_codes(model, node)
        if column in model.categories and column not in text:
            numbers = tuple(model.categories[column][code] for code in numbers)
        tests = [f"{x} == {_exact(number)}" for number in numbers]
        if trees.missing_left[node]:
            tests.append(f"{x} != {x}")
        choice = f"{' || '.join(tests) or 0} ? {left} : {right}"
    elif trees.missing_left[node]:  # NAN fails every comparison
        choice = f"{x} > {_exact(trees.threshold[node])} ? {right} : {left}"
    else:
        choice = f"{x} <= {_exact(trees.threshold[node])} ? {left} : {right}"
    return f"({choice})" if nested else choice


def _float(number: float) -> str:
    return f"{np.float32(number)!s}f"


def _exact(number: float) -> str:
    """A float32 with all its digits, since a compiler may keep a constant in more precision."""
    number = float(number)
    if number.is_integer():
        return str(int(number)) if abs(number) < 2**15 else f"{int(number)}.f"
    return f"{Decimal(number)}f"
