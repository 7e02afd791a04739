"""The report's tables, and their LaTeX and CSV forms."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from evoens._types import Array
from evoens.studies import statistics
from evoens.studies.findings import LEGEND, Setting, counted, number, ranked_table

MAX_ROWS = 60
LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # not an option of the \\ before
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


class Grid(NamedTuple):
    """A table of text, whose first column names the rows."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    marked: Array  # a flag for each cell

    def latex(self) -> str:
        def line(cells: list[str], marks: Array) -> str:
            texts = [" ".join(cell.split()).translate(LATEX) for cell in cells]
            bold = (rf"\textbf{{{t}}}" if m and t else t for t, m in zip(texts, marks, strict=True))
            return " & ".join(bold) + r" \\"

        lines = [
            f"% {' '.join(self.caption.split())}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
            r"\toprule",
            line(self.header, np.zeros(len(self.header))),
            r"\midrule",
            *map(line, self.rows, self.marked),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def _grid(name: str, caption: str, cells: pd.DataFrame, marked: Array | bool = False) -> Grid:
    rows = cells.fillna("").astype(str).to_numpy().tolist()
    return Grid(name, caption, list(cells.columns), rows, np.broadcast_to(marked, cells.shape))


def _by_label(name: str, caption: str, cells: pd.DataFrame, marked: pd.DataFrame) -> Grid:
    """A grid whose first column is the index."""
    marks = np.pad(marked.fillna(False).to_numpy(dtype=bool), ((0, 0), (1, 0)))
    return _grid(name, caption, cells.reset_index(allow_duplicates=True), marks)


def ranking(setting: Setting, index: int) -> Grid:
    direction = "higher" if setting.higher_is_better else "lower"
    caption = (
        f"Test scores at {setting.title}, over {counted(len(setting.scores), setting.unit)}; "
        f"{direction} {setting.metric} is better. {LEGEND}"
    )
    marked = setting.ranking["among_best"].to_numpy()[:, None]
    return _grid(f"ranking-{index}", caption, ranked_table(setting), marked)


def overview(found: list[Setting]) -> Grid:
    rankings = {i: setting.ranking.set_index("method") for i, setting in enumerate(found)}
    ranks = pd.DataFrame({i: table["mean_rank"] for i, table in rankings.items()})
    marked = pd.DataFrame({i: table["among_best"] for i, table in rankings.items()})
    order = ranks.mean(axis="columns").sort_values(kind="stable").index
    cells = ranks.loc[order].T.map("{:.1f}".format, na_action="ignore")
    cells.index = pd.Index([setting.title for setting in found], name="setting")
    caption = "Mean ranks. Marked: the best of a setting, and those not told apart from it."
    return _by_label("overview-1", caption, cells, marked.loc[order].T)


def datasets(setting: Setting, index: int) -> Grid:
    names = setting.rows["dataset"].unique()
    rows = setting.rows[setting.rows["dataset"].isin(names[:MAX_ROWS])]
    table = statistics.rank_methods(
        rows, setting.metric, higher_is_better=setting.higher_is_better, by_dataset=True
    )
    medians, marked = (
        table.pivot(index="dataset", columns="method", values=column).reindex(
            index=names[:MAX_ROWS], columns=setting.scores.columns
        )
        for column in ("median", "among_best")
    )
    caption = (
        f"Median {setting.metric} at {setting.title}. Marked: the best on a data set, and those "
        "not told apart from it. Its splits are not independent, and few splits tell none apart."
        + f" The first {MAX_ROWS} data sets are shown."
        * (len(names) > MAX_ROWS)
    )
    return _by_label(
        f"datasets-{index}", caption, medians.map(number).rename_axis("data set"), marked
    )


def hypervolume(searches: pd.DataFrame, title: str) -> Grid | None:
    fronts = statistics.hypervolumes(searches)
    keys = ["dataset", "objectives", "shared_pool"]
    # Scaled by itself, a lone point would say nothing.
    fronts = fronts[fronts.groupby(keys)["points"].transform("max") > 1]
    if fronts.empty:
        return None
    groups = fronts.groupby([*keys, "method"], sort=False)
    volumes = groups["hypervolume"]
    cells = pd.DataFrame(
        {
            "hypervolume": volumes.median().map(number),
            "quartiles": volumes.quantile(0.25).map(number)
            + " to "
            + volumes.quantile(0.75).map(number),
            "points": groups["points"].median().map("{:g}".format),
            "runs": groups.size(),
        }
    ).reset_index()
    cells["members from"] = cells["shared_pool"].map({True: "shared pool", False: "own"})
    shown = ["method", "dataset", "objectives", "members from", *cells.columns[4:-1]]
    caption = (
        f"Median hypervolume on the selection rows at {title}; higher is better. Rows compare "
        "where the data set, the objectives and the source of members agree. A large study shows "
        "its first runs; evoens.studies.hypervolumes gives all."
    )
    return _grid("hypervolume-1", caption, cells[shown].head(MAX_ROWS))


def failures(results: pd.DataFrame) -> Grid | None:
    failed = results[results["error"].notna()]
    if failed.empty:
        return None
    keys = [failed["method"], failed["dataset"], failed["error"].str.slice(0, 400)]
    cells = failed.groupby(keys, sort=False).size().rename("cells").reset_index()
    caption = "Failed cells." + " More are in results.csv." * (len(cells) > MAX_ROWS)
    return _grid("failures", caption, cells.head(MAX_ROWS))


def to_csv(results: pd.DataFrame) -> str:
    """The results, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(text: str) -> str:
        return re.sub(r"^(?=\s*[-=+@]|[\t\r])", "'", text).replace("\r", " ")

    table = results.copy()
    for name in ("dataset", "pool", "method", "error"):
        table[name] = table[name].map({text: inert(text) for text in table[name].dropna().unique()})
    return str(table.rename(columns=inert).to_csv(index=False, lineterminator="\n"))
