"""A table of text, and the LaTeX and CSV forms in which users' text stays text."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd

from evoens._types import Array

# pdfLaTeX has Greek letters in formulas only, and only those that look unlike Latin ones.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)


def _greek_letter(name: str) -> str:
    case = "SMALL" if name.islower() else "CAPITAL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # not an option of the \\ before
    | {_greek_letter(name): rf"$\{name}$" for name in _GREEK.split()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "∞": r"$\infty$",
    }
)
MINUS_SIGN = re.compile(r"(?<![\w-])-(?=\d|$)")


class Grid(NamedTuple):
    """A table of text, whose first column names the rows."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    bold: Array  # a flag for each cell
    footer_rows: int = 0  # the last rows, which sum up the others

    @classmethod
    def of(cls, name: str, caption: str, cells: pd.DataFrame, bold: Array | bool = False) -> "Grid":
        rows = cells.fillna("").astype(str).to_numpy().tolist()
        return cls(name, caption, list(cells.columns), rows, np.broadcast_to(bold, cells.shape))

    def latex(self) -> str:
        body = [_latex_row(*row) for row in zip(self.rows, self.bold, strict=True)]
        if self.footer_rows:
            body.insert(-self.footer_rows, r"\midrule")
        lines = [
            f"% {' '.join(self.caption.split())}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
            r"\toprule",
            _latex_row(self.header, np.zeros(len(self.header))),
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def _latex_row(cells: list[str], bold: Array) -> str:
    texts = [
        rf"\textbf{{{text}}}" if is_bold and text else text
        for text, is_bold in zip(map(_latex_text, cells), bold, strict=True)
    ]
    row = " & ".join(texts) + r" \\"
    return "{}" + row if row.startswith("(") else row  # not an option of the rule before


def _latex_text(cell: str) -> str:
    text = "".join(filter(str.isprintable, " ".join(cell.split()))).translate(LATEX)
    return re.sub("-(?=-)", "-{}", MINUS_SIGN.sub("$-$", text))  # two hyphens would make a dash


def to_csv(results: pd.DataFrame) -> str:
    """The results, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(text: str) -> str:
        # In many countries a spreadsheet also starts a cell after a semicolon.
        return re.sub(r"(?:^|(?<=;))(?=\s*[-=+@]|[\t\r])", "'", text).replace("\r", " ")

    table = results.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map({text: inert(text) for text in table[name].dropna().unique()})
    return str(table.rename(columns=inert).to_csv(index=False, lineterminator="\n"))
