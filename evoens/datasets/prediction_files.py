"""One file of models' predictions, of true values or of costs."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from evoens._options import advice, option, spelt_by
from evoens._prediction_tables import class_columns
from evoens._predictions import are_probabilities_of_classes
from evoens._types import Array
from evoens.datasets.cells import Cells, find
from evoens.datasets.dialect import Dialect, some
from evoens.datasets.formats import uncompressed
from evoens.datasets.loading import about, read_cells

# Words in a file's name that say which rows it is for, rather than which model.
_ROWS = r"(oof|train|val|valid|test|sub|submission|preds?|predictions?)"
_NOT_THE_MODEL = re.compile(rf"^({_ROWS}([-_. ]|$))+|([-_. ]{_ROWS})+$", re.IGNORECASE)

CONFIDENCE = "_confidence"  # after a model's name, it heads the confidence in its labels


def is_confidence(column: str) -> bool:
    return f"_{column.casefold()}".endswith(CONFIDENCE)


def name_and_path(argument: str) -> tuple[str, Path]:
    """What NAME=FILE says; or for a bare file, the model that its name or its folder suggests."""
    name, _, file = argument.partition("=")
    if name and file and not Path(argument).exists():
        return name, Path(file).expanduser()
    path = Path(argument).expanduser()
    return _NOT_THE_MODEL.sub("", uncompressed(path).stem) or path.absolute().parent.name, path


@dataclass
class PredictionFile:
    """One file as read, and the model that it is for if it holds just one.

    Only a cascade takes labels with a confidence, and only its new rows may have gaps.
    """

    model: str
    path: Path
    cells: Cells
    drop: Sequence[str]
    may_have_labels: bool = False
    may_have_gaps: bool = False

    @classmethod
    def read(
        cls,
        argument: str,
        drop: Sequence[str] = (),
        categorical: Sequence[str] = (),
        may_have_labels: bool = False,
        may_have_gaps: bool = False,
        **options: Any,
    ) -> Self:
        """Read FILE or NAME=FILE. The columns in `drop` and `categorical` need not be in it."""
        model, path = name_and_path(argument)
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        cells = read_cells(path, Dialect(**options))
        declared = {name.casefold() for name in categorical}
        cells.declared |= {column for column in cells.columns if column.casefold() in declared}
        return cls(model, path, cells, drop, may_have_labels, may_have_gaps)

    def find(self, role: str, name: str) -> str:
        with about(self.path):
            return find(role, name, self.cells.columns)

    def ids(self, name: str) -> pd.Index:
        """The ids as text, none missing and none repeated."""
        column = self.find("id", name)
        values = self.cells.columns[column]
        if values.dtype.kind == "f":  # as Parquet can hold them
            values = np.array(["" if np.isnan(value) else f"{value:.17g}" for value in values])
        ids = pd.Index([str(value).strip() for value in values.tolist()], dtype=object, name=column)
        with about(self.path):
            if (missing := np.asarray(ids == "")).any():
                self.cells.refuse(column, missing, f"the id is missing ({missing.sum():,} in all)")
            if (repeats := ids.duplicated()).any():
                self.cells.refuse(column, repeats, f"the id {ids[repeats][0]!r:.60} is repeated")
        return ids

    def npz_models(self, classes: Array | None) -> dict[str, Array]:
        """An .npz file's array of predictions, as the columns that a `Pool` takes."""
        predictions = self.cells.predictions
        assert predictions is not None
        if predictions.shape[1] != self.cells.n_rows:
            raise ValueError(
                f"{self.path}: 'predictions' has shape {predictions.shape}, and needs the members "
                f"first and then the {self.cells.n_rows:,} rows"
            )
        dropped = {name.casefold() for name in self.drop}
        members = zip(self.member_names, predictions, strict=True)
        kept = {name: own for name, own in members if name.casefold() not in dropped}
        if self.may_have_labels and self.cells.confidence is not None:
            members = zip(self.member_names, self.cells.confidence, strict=True)
            return kept | {name + CONFIDENCE: own for name, own in members if name in kept}
        with about(self.path):
            if classes is not None:
                self.cells.check_no_labels()
        if predictions.ndim == 2:
            return kept
        if classes is None or predictions.shape[2:] != classes.shape:
            count = "no" if classes is None else len(classes)
            raise ValueError(
                f"{self.path}: 'predictions' has shape {predictions.shape}, which is not (members, "
                f"rows, classes), as there are {count} classes"
            )
        return {
            name: column
            for member, own in kept.items()
            for name, column in zip(class_columns(member, classes), own.T, strict=True)
        }

    @property
    def member_names(self) -> list[str]:
        """Those of an .npz file, which are numbers if it gives none."""
        count = 0 if self.cells.predictions is None else len(self.cells.predictions)
        return self.cells.member_names or [str(member) for member in range(count)]

    @property
    def costs(self) -> dict[str, float]:
        """Those of an .npz file's models, if it gives them."""
        costs = self.cells.costs
        return {} if costs is None else dict(zip(self.member_names, costs, strict=True))

    def numbers(self, column: str, what: str = "prediction") -> Array:
        with about(self.path):
            values = self.cells.interpret(column, dates=False)
            if values.dtype == object:
                raise ValueError(
                    f"column {column!r} holds text ({some(values[:2])}), where each {what} must "
                    "be a number"
                    + advice("; leave it out with", "drop", column)
                    + advice(", or if it is the id, pass", "id", column)
                )
            if (holes := np.isnan(values)).any() and not self.may_have_gaps:
                self.cells.refuse(column, holes, f"the {what} is missing ({holes.sum():,} in all)")
        return values

    def prediction(self, columns: list[str]) -> Array:
        """A lone column; or of two classes' columns, the second's probability or its log odds."""
        *first, second = map(self.numbers, columns)
        if not first or not (is_given := ~np.isnan(first[0] + second)).any():
            return second
        are_logits = not all(
            are_probabilities_of_classes(own[is_given]) for own in (*first, second)
        )
        return second - first[0] if are_logits else second

    def models(
        self,
        columns: list[str],
        classes: Array | None,
        may_be_one: bool,
        wanted: Collection[str] | None = None,
    ) -> dict[str, Array]:
        """What the columns hold, or just the `wanted`, by the names that a table gives them."""
        pairs = self._label_columns(columns, may_be_one) if self.may_have_labels else {}
        others = [column for column in columns if not any(column in own for own in pairs.values())]
        found = {
            name: self.prediction(own)
            for name, own in self._model_names(others, classes, may_be_one and not pairs).items()
            if wanted is None or name in wanted
        }
        for name, (labels, confidence) in pairs.items():
            if wanted is None or name in wanted:
                found[name] = self.cells.as_read(labels)
                found[name + CONFIDENCE] = self.numbers(confidence, "confidence")
                if not self.may_have_gaps:
                    with about(self.path):
                        self.cells.check_complete(labels, found[name], "label")
        return found

    def _label_columns(self, columns: list[str], may_be_one: bool) -> dict[str, tuple[str, str]]:
        """The columns of labels and of confidence, for each model that has both."""
        by_name = {column.casefold(): column for column in columns}
        if may_be_one and len(columns) == 2:
            for labels, confidence in columns, columns[::-1]:
                if is_confidence(confidence):
                    is_named = confidence.casefold() == labels.casefold() + CONFIDENCE
                    return {labels if is_named else self.model: (labels, confidence)}
        return {
            column: (column, by_name[name + CONFIDENCE])
            for name, column in by_name.items()
            if name + CONFIDENCE in by_name
        }

    def other_columns(self, used: list[str | None]) -> list[str]:
        """The columns that are not `used`, dropped or row names."""
        if self.cells.predictions is not None:  # an .npz file's other arrays are no models
            return []
        aside = {name.casefold() for name in (*used, *self.drop, *self.cells.row_names) if name}
        aside |= {name.casefold() + CONFIDENCE for name in self.drop if self.may_have_labels}
        others = [column for column in self.cells.columns if column.casefold() not in aside]
        with about(self.path):
            self.cells.check_named(others)
        return others

    def _model_names(
        self, columns: list[str], classes: Array | None, may_be_one: bool
    ) -> dict[str, list[str]]:
        """The columns by the names that a `Pool` takes. Two classes' columns share one name.

        A lone column, or one for each class, is named after the file if it `may_be_one` model's.
        """
        if may_be_one and len(columns) == 1:
            return {self.model: columns}
        # Headings such as "yes" or "proba_yes"; the longest label that fits is the one meant.
        endings = class_columns("", classes)
        longest_first = sorted(endings, key=len, reverse=True)
        by_ending = {next(filter(f"_{c}".endswith, longest_first), None): c for c in columns}
        if not (may_be_one and len(columns) == len(endings) and set(by_ending) == set(endings)):
            return {column: [column] for column in columns}
        if len(endings) == 2:
            return {self.model: [by_ending[ending] for ending in endings]}
        return {f"{self.model}{ending}": [column] for ending, column in by_ending.items()}


def read_costs(argument: str) -> dict[str, float]:
    """From a file of names and costs, or from NAME=COST,NAME=COST."""
    if "=" not in argument or Path(argument).exists():
        with spelt_by(lambda name, value: ""):  # the reading flags are not for this file
            file = PredictionFile.read(argument)
            columns = list(file.cells.columns)
            if len(columns) != 2:
                raise ValueError(
                    f"{file.path} must have two columns: each model's name and its cost"
                )
            return dict(zip(file.ids(columns[0]), file.numbers(columns[1], "cost"), strict=True))
    pairs = [pair.rpartition("=") for pair in argument.split(",")]
    try:
        costs = {name.strip(): float(cost) for name, _, cost in pairs}
    except ValueError:
        raise ValueError(
            f"{option('costs')} must be like forest=2.5,linear=0.1, got {argument!r}"
        ) from None
    if len(costs) < len(pairs):
        raise ValueError(f"{option('costs')} names a model twice: {argument!r}")
    return costs
