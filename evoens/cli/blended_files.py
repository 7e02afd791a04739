"""Makes the files that `evoens blend` writes."""

import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from evoens._files import check_destination
from evoens.blending import Blend
from evoens.blending.tables import class_columns
from evoens.cli.prediction_files import name_and_path

_PICTURES = (".png", ".svg", ".pdf")
_FORMULA = re.compile(r"\s*[-+=@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+](\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)


def check_outputs(
    save: Path | None, plot: Path | None, out: Path | None, inputs: list[str | None]
) -> None:
    """Refuse, before any work, a file that cannot be written or would replace another."""
    for flag, path, endings in ("--plot", plot, _PICTURES), ("--out", out, _WRITERS):
        if path and path.suffix.lower() not in endings:
            raise ValueError(f"{flag} must end in one of {', '.join(endings)}, got {path}")
    taken = {name_and_path(given)[1].resolve() for given in inputs if given}
    for flag, path in {"--save": save, "--plot": plot, "--out": out}.items():
        if path:
            check_destination(path)
            if path.resolve() in taken:
                raise ValueError(f"{flag} would overwrite {path}; name another file")
            taken.add(path.resolve())


def check_texts(texts: Iterable[object], out: Path) -> None:
    """Refuse what would be a formula in delimited text, which cannot mark a cell as text."""
    if out.suffix.lower() in (".csv", ".tsv"):
        for text in map(str, texts):
            cells = normalize("NFKC", text).split(";")  # as spreadsheets do in many countries
            if any(_FORMULA.match(cell) and not _NUMBER.fullmatch(cell) for cell in cells):
                raise ValueError(
                    f"a spreadsheet would run {text!r:.60} in {out} as a formula, and to escape it "
                    "would change an id or a label; end --out in .xlsx or .parquet"
                )


def blended_table(found: Blend, ids: pd.Index, predictions: pd.DataFrame) -> pd.DataFrame:
    """The ids, the blended prediction, and the label where that is more than a rounding."""
    blended = found.predict(predictions)
    if blended.ndim == 2 and blended.shape[1] > 2:
        table = pd.DataFrame(blended, columns=class_columns("prediction", found.classes))
    else:
        table = pd.DataFrame({"prediction": blended if blended.ndim == 1 else blended[:, 1]})
    if found.threshold is not None or table.shape[1] > 1:
        table["label"] = found.predict_labels(predictions)
    table.insert(0, ids.name, ids, allow_duplicates=True)
    return table


def as_bytes(table: pd.DataFrame, path: Path) -> bytes:
    check_texts([*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()], path)
    return _WRITERS[path.suffix.lower()](table)


def _delimited(table: pd.DataFrame, separator: str = ",") -> bytes:
    return bytes(table.to_csv(sep=separator, index=False, lineterminator="\n").encode())


def _workbook(table: pd.DataFrame) -> bytes:
    from openpyxl.utils.exceptions import IllegalCharacterError

    content = io.BytesIO()
    try:
        with pd.ExcelWriter(content, engine="openpyxl") as writer:
            table.to_excel(writer, index=False)
            for row in writer.book.active.iter_rows():
                for cell in row:
                    if isinstance(cell.value, str):
                        cell.data_type = "s"  # or one that starts with = would be a formula
    except IllegalCharacterError as error:
        raise ValueError(f"a workbook cannot hold a control character: {error!r:.100}") from None
    return content.getvalue()


_WRITERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": _delimited,
    ".tsv": lambda table: _delimited(table, "\t"),
    ".xlsx": _workbook,
    ".parquet": lambda table: table.to_parquet(index=False),
}


def draw_front(found: Blend, suffix: str) -> bytes:
    from matplotlib.figure import Figure

    from evoens.plots import plot_trade_off

    figure, content = Figure(layout="constrained"), io.BytesIO()
    plot_trade_off(found.front, ax=figure.subplots())
    figure.savefig(content, format=suffix.lower()[1:], dpi=150)
    return content.getvalue()
