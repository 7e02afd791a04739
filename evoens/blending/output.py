"""A blend's or a cascade's predictions for new rows, as a table file."""

import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from evoens._options import option
from evoens._prediction_tables import class_columns
from evoens._types import Array
from evoens.blending.cascades.results import Cascade
from evoens.blending.results import Blend

_FORMULA = re.compile(r"\s*[-+=@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+](\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)


def check_labels(y: Array, shows_two: bool, out: Path) -> None:
    """`check_texts` for the labels, if the table will show them: always, if there are several."""
    labels = sorted(set(y.tolist())) if y.dtype.kind == "U" else []
    if len(labels) > 2 or shows_two:
        check_texts(labels, out)


def check_texts(texts: Iterable[object], out: Path) -> None:
    """Refuse what would be a formula in delimited text, which cannot mark a cell as text."""
    if out.suffix.lower() in (".csv", ".tsv"):
        for text in map(str, texts):
            cells = normalize("NFKC", text).split(";")  # as spreadsheets do in many countries
            if any(_FORMULA.match(cell) and not _NUMBER.fullmatch(cell) for cell in cells):
                raise ValueError(
                    f"a spreadsheet would run {text!r:.60} in {out} as a formula, and to escape it "
                    f"would change an id or a label; end {option('out')} in .xlsx or .parquet"
                )


def blended_table(found: Blend, predictions: pd.DataFrame) -> pd.DataFrame:
    """The ids and the blended prediction; also the label, with a threshold or several classes."""
    table = _table(predictions.index, found.predict(predictions), found.classes)
    if found.threshold is not None or table.shape[1] > 2:
        table.insert(table.shape[1], "label", found.predict_labels(predictions), True)
    return table


def cascaded_table(
    found: Cascade, predictions: pd.DataFrame, confidence: pd.DataFrame | None
) -> pd.DataFrame:
    """The ids, the probabilities unless the classes are shortlisted, the label and the cost."""
    probabilities = None if found._is_shortlisted else found.predict(predictions, confidence)
    table = _table(predictions.index, probabilities, found.classes)
    table.insert(table.shape[1], "label", found.predict_labels(predictions, confidence), True)
    costs = found.called(predictions, confidence).to_numpy() @ found.costs.to_numpy()
    table.insert(table.shape[1], "cost", costs, True)
    return table


def _table(ids: pd.Index, prediction: Array | None, classes: Array | None) -> pd.DataFrame:
    if prediction is None:
        table = pd.DataFrame(index=range(len(ids)))
    elif prediction.ndim == 2 and prediction.shape[1] > 2:
        table = pd.DataFrame(prediction, columns=class_columns("prediction", classes))
    else:
        table = pd.DataFrame(
            {"prediction": prediction if prediction.ndim == 1 else prediction[:, 1]}
        )
    table.insert(0, ids.name, ids, allow_duplicates=True)
    return table


def as_bytes(table: pd.DataFrame, path: Path) -> bytes:
    check_texts([*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()], path)
    return TABLE_WRITERS[path.suffix.lower()](table)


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


TABLE_WRITERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": _delimited,
    ".tsv": lambda table: _delimited(table, "\t"),
    ".xlsx": _workbook,
    ".parquet": lambda table: table.to_parquet(index=False),
}
