"""Reads the files of `evoens blend`, and joins their rows on an id."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evoens._options import advice, spelt_by
from evoens._types import Array, Task
from evoens.blending import Blend
from evoens.blending.tables import class_columns
from evoens.datasets.cells import Cells, find
from evoens.datasets.dialect import Dialect, some
from evoens.datasets.formats import uncompressed
from evoens.datasets.loading import about, read_cells

# Words in a file's name that say which rows it is for, rather than which model.
_ROWS = r"(oof|train|val|valid|test|sub|submission|preds?|predictions?)"
_NOT_THE_MODEL = re.compile(rf"^({_ROWS}([-_. ]|$))+|([-_. ]{_ROWS})+$", re.IGNORECASE)


def name_and_path(argument: str) -> tuple[str, Path]:
    """What NAME=FILE says; or for a bare file, the model that its name or its folder suggests."""
    name, _, file = argument.partition("=")
    if name and file and not Path(argument).exists():
        return name, Path(file).expanduser()
    path = Path(argument).expanduser()
    return _NOT_THE_MODEL.sub("", uncompressed(path).stem) or path.absolute().parent.name, path


@dataclass
class File:
    """One file as read, and the model that it is for if it holds just one."""

    model: str
    path: Path
    cells: Cells

    @classmethod
    def read(cls, argument: str, options: dict[str, Any]) -> "File":
        model, path = name_and_path(argument)
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        with about(path):
            return cls(model, path, _read_cells(path.absolute(), options))

    def find(self, option: str, name: str) -> str:
        with about(self.path):
            return find(option, name, self.cells.columns)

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

    def members(self, classes: Array | None, drop: list[str]) -> dict[str, Array]:
        """An .npz file's array of predictions, as the columns that `blend` takes."""
        predictions = self.cells.predictions
        assert predictions is not None
        if predictions.shape[1] != self.cells.n_rows:
            raise ValueError(
                f"{self.path}: 'predictions' has shape {predictions.shape}, and needs the members "
                f"first and then the {self.cells.n_rows:,} rows"
            )
        dropped = {name.casefold() for name in drop}
        members = zip(self.member_names, predictions, strict=True)
        kept = {name: own for name, own in members if name.casefold() not in dropped}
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
            if (holes := np.isnan(values)).any():
                self.cells.refuse(column, holes, f"the {what} is missing ({holes.sum():,} in all)")
        return values


@dataclass(frozen=True)
class Layout:
    """How the user's files are laid out: the id column, columns to ignore, and reading options."""

    id: str | None
    drop: list[str]
    options: dict[str, Any]

    def read(self, arguments: list[str]) -> list[File]:
        return [File.read(argument, self.options) for argument in arguments]

    def training_rows(
        self,
        sources: list[str],
        truth_source: str | None,
        task: Task | None,
        named: dict[str, Any],
        tests: list[File],
    ) -> tuple[dict[str, Any], str]:
        """The arguments of `blend` that come from files, and in words where the true values are.

        The rows are in the order of the true values.
        """
        files = self.read(sources)
        if not (truth_source or named["target"] or files[0].cells.target in files[0].cells.columns):
            raise ValueError(
                "name the file of true values with --truth, or their column with --target"
            )
        truth = files[0] if truth_source is None else File.read(truth_source, self.options)
        self._check_drop([truth, *files, *tests])
        id_name = self._id_name([truth, *files], needed=len(files) > 1 or truth is not files[0])
        roles = {role: truth.find(role, c) for role, c in named.items() if c}
        others = self._other_columns(truth, [id_name, *roles.values()])
        if "target" not in roles:
            if truth.cells.target in truth.cells.columns:
                others.append(truth.cells.target)
            if not others:
                raise ValueError(f"{truth.path} has no column of true values; see --target")
            roles["target"] = others[-1]
        rows: dict[str, Any] = {}
        with about(truth.path):
            rows["y"] = _true_values(truth.cells, roles["target"], task)
            if "groups" in roles:
                rows["groups"] = truth.cells.groups(roles["groups"])
        if "sample_weight" in roles:
            rows["sample_weight"] = truth.numbers(roles["sample_weight"], "weight")

        classes = None if rows["y"].dtype.kind == "f" else np.unique(rows["y"])
        table: dict[str, Array] = {}
        costs: dict[str, float] = {}
        for file, order in zip(files, _orders(truth, files, id_name), strict=True):
            if file.cells.predictions is None:
                own = self._models(file, [id_name, *roles.values()], classes, files, truth)
            else:
                own = file.members(classes, self.drop)
            if repeated := [name for name in own if name in table]:
                raise ValueError(f"two files hold a model called {repeated[0]!r}; use NAME=FILE")
            table |= {name: values[order] for name, values in own.items()}
            if file.cells.costs is not None:
                costs |= dict(zip(file.member_names, file.cells.costs, strict=True))
        rows["costs"] = costs or None
        rows["predictions"] = pd.DataFrame(table)
        return rows, f"column {roles['target']!r} of {truth.path}"

    def test_ids(self, files: list[File]) -> pd.Index:
        """The first file's ids; for a lone .npz file without any, the numbers of its rows."""
        id_name = self._test_id_name(files)
        return (
            files[0].ids(id_name) if id_name else pd.RangeIndex(files[0].cells.n_rows, name="row")
        )

    def test_predictions(self, files: list[File], found: Blend) -> pd.DataFrame:
        """The columns that the blend needs, in the order of the `test_ids`."""
        id_name = self._test_id_name(files)
        kept = [str(name) for name in found.weights.index[found.weights > 0]]
        needed = {name for model in kept for name in (model, *class_columns(model, found.classes))}
        table: dict[str, Array] = {}
        for file, order in zip(files, _orders(files[0], files, id_name), strict=True):
            if file.cells.predictions is None:
                columns = self._other_columns(file, [id_name])
                names = _as_one_model(file, columns, found.classes) if file.model in kept else None
                names = names or {column: column for column in columns}
                own = {name: file.numbers(names[name]) for name in names if name in needed}
            else:
                own = file.members(found.classes, self.drop)
            if repeated := [name for name in own if name in table]:
                raise ValueError(
                    f"two test files hold a model called {repeated[0]!r}; use NAME=FILE"
                )
            table |= {name: values[order] for name, values in own.items() if name in needed}
        for model in kept:
            if table.keys().isdisjoint([model, *class_columns(model, found.classes)]):
                raise ValueError(
                    f"--test has no predictions of {model!r}: no column has that name, and no file "
                    f"holds that model alone; name its file as {model}=FILE"
                )
        return pd.DataFrame(table)

    def _models(
        self,
        file: File,
        used: list[str | None],
        classes: Array | None,
        files: list[File],
        truth: File,
    ) -> dict[str, Array]:
        """A table's predictions, as the columns that `blend` takes. `used` starts with the id."""
        # A file of one model's predictions may head them with the target's name.
        columns = self._other_columns(file, used)
        if file is not truth and not columns:
            columns = self._other_columns(file, used[:1])
        if not columns:
            raise ValueError(f"{file.path} has no column of predictions")
        names = _as_one_model(file, columns, classes) if len(files) > 1 else None
        names = names or {column: column for column in columns}
        return {name: file.numbers(column) for name, column in names.items()}

    def _test_id_name(self, files: list[File]) -> str | None:
        return self._id_name(files, needed=len(files) > 1 or files[0].cells.predictions is None)

    def _id_name(self, files: list[File], needed: bool) -> str | None:
        """The user's id column; else one called id; else a first column that all files share."""
        if self.id is not None:
            return self.id
        if any(column.casefold() == "id" for file in files for column in file.cells.columns):
            return "id"
        firsts = [(file, column) for file in files for column in self._other_columns(file, [])[:1]]
        is_shared = len(firsts) == len(files) and len({name.casefold() for _, name in firsts}) == 1
        if is_shared and all(_could_be_ids(file.cells.as_read(name)) for file, name in firsts):
            return firsts[0][1]
        if needed:
            raise ValueError(
                f"{files[0].path}: found no id column among {some(files[0].cells.columns)}; name "
                "it with --id, since rows are never matched by their order"
            )
        return None

    def _other_columns(self, file: File, used: list[str | None]) -> list[str]:
        if file.cells.predictions is not None:  # an .npz file's other arrays are no models
            return []
        aside = {name.casefold() for name in (*used, *self.drop, *file.cells.row_names) if name}
        others = [column for column in file.cells.columns if column.casefold() not in aside]
        with about(file.path):
            file.cells.check_named(others)
        return others

    def _check_drop(self, files: list[File]) -> None:
        """A misspelt name would leave in what the user meant to leave out."""
        names = [name for file in files for name in (*file.cells.columns, *file.member_names)]
        for name in self.drop:
            find("drop", name, {own.casefold(): own for own in names}.values())


def read_costs(argument: str) -> dict[str, float]:
    """From a file of names and costs, or from NAME=COST,NAME=COST."""
    if "=" not in argument or Path(argument).exists():
        with spelt_by(lambda name, value: ""):  # the reading flags are not for this file
            file = File.read(argument, {})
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
        raise ValueError(f"--costs must be like forest=2.5,linear=0.1, got {argument!r}") from None
    if len(costs) < len(pairs):
        raise ValueError(f"--costs names a model twice: {argument!r}")
    return costs


def _read_cells(path: Path, options: dict[str, Any]) -> Cells:
    """A column that is declared categorical, such as the true values, is not in every file."""
    cells = read_cells(path, replace(Dialect(**options), categorical=()))
    declared = {name.casefold() for name in options.get("categorical", ())}
    cells.declared |= {column for column in cells.columns if column.casefold() in declared}
    return cells


def _could_be_ids(values: Array) -> bool:
    """Text, or whole numbers that mostly differ; unlike predictions and labels."""
    return values.dtype.kind != "f" and 2 * len(pd.unique(values)) > len(values)


def _true_values(cells: Cells, column: str, task: Task | None) -> Array:
    if task is None:
        values = cells.interpret(column, dates=False)
        if values.dtype != object:  # `blend` tells the task from the predictions
            cells.check_complete(column, values, "target")
            return values if (values % 1).any() else values.astype(np.int64)
    return cells.targets(column, task or "classification")


def _orders(reference: File, files: list[File], id_name: str | None) -> Iterator[Array | slice]:
    """For each file, which of its rows has each of the reference's ids."""
    if id_name is None:  # there is a single file
        yield slice(None)
        return
    wanted = reference.ids(id_name)
    for file in files:
        ids = file.ids(id_name)
        order = ids.get_indexer(wanted)
        absent, extra = wanted[order < 0], ids[~ids.isin(wanted)]
        faults = [f"lacks {len(absent):,} of its ids ({some(absent, 3)})"] * (len(absent) > 0)
        faults += [f"has {len(extra):,} extra ids ({some(extra, 3)})"] * (len(extra) > 0)
        if faults:
            contrast = (
                f"has {len(ids):,} rows where {reference.path} has {len(wanted):,}"
                if len(ids) != len(wanted)
                else f"has different ids from {reference.path}"
            )
            raise ValueError(f"{file.path} {contrast}: it {' and '.join(faults)}")
        yield order


def _as_one_model(file: File, columns: list[str], classes: Array | None) -> dict[str, str] | None:
    """The file's columns by the names that `blend` takes, if they are one model's."""
    if len(columns) == 1:
        return {file.model: columns[0]}
    if classes is None or len(columns) != len(classes):
        return None
    # Headings such as "yes" or "proba_yes"; the longest label that fits is the one meant.
    endings = sorted(class_columns("", classes), key=len, reverse=True)
    by_ending = {next(filter(f"_{c}".endswith, endings), None): c for c in columns}
    if None in by_ending or len(by_ending) != len(classes):
        return None
    if len(classes) == 2:
        return {file.model: by_ending[class_columns("", classes)[1]]}
    return {f"{file.model}{ending}": column for ending, column in by_ending.items()}
