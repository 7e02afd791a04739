"""The copies of a study's data, pools and methods from which `load_model` rebuilds a point.

They lie beside the store and not in it, so results can be passed on without the data. Data are
plain arrays, and what is built in is JSON. Only a user's own code is pickled.
"""

import hashlib
import io
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from evoens._files import write_files
from evoens.datasets import Dataset
from evoens.pool import Pool
from evoens.studies.dataset_file import dataset_bytes, read_dataset
from evoens.studies.description import PoolSettings
from evoens.studies.imports import local_code_by_value, refusing_imports
from evoens.studies.plain_settings import is_plain
from evoens.studies.plan import Plan, bind_alone
from evoens.studies.store import Cell, Group, Json
from evoens.studies.trials import Trial

FOLDER = "inputs"
_MOST_ITEMS = 64  # in an array or a list that a user's code holds; more may well be rows
_SUFFIXES = (".npz", ".json", ".pickle")


def _stem(out: Path, kind: str, label: str) -> Path:
    digest = hashlib.sha256(ascii(label).encode()).hexdigest()[:16]  # a label may be any text
    return out / FOLDER / f"{kind}-{digest}"


class _CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Refuses data, which a function can bring along in its closure or its globals."""

    def persistent_id(self, thing: object) -> None:
        is_table = isinstance(thing, pd.DataFrame | pd.Series | Dataset | Pool)
        if is_table or _count_items(thing) > _MOST_ITEMS:
            raise pickle.PicklingError(f"it holds a {type(thing).__name__} of data")


def _count_items(thing: Any) -> int:
    """The lines of a text, the values in nested lists, or the length of any other collection."""
    if isinstance(thing, str | bytes | bytearray):
        return len(thing.splitlines())
    if isinstance(thing, np.ndarray):
        return thing.size
    if isinstance(thing, list) and len(thing) <= _MOST_ITEMS:
        return sum(max(_count_items(item), 1) for item in thing)
    try:
        return len(thing)
    except Exception:  # it has no length, or none until it is fitted
        return 0


def _pickled_code(thing: object) -> bytes | None:
    file = io.BytesIO()
    try:
        _CodePickler(file).dump(thing)
    except Exception:  # it holds data, a lock, an open file or the like
        return None
    return file.getvalue()


def save_inputs(plan: Plan, out: Path, overwrite: bool, has_points: bool) -> None:
    """Unless every cell `has_points`, a method is run again, so needs all its settings."""
    (out / FOLDER).mkdir(exist_ok=True)
    files, outdated = {}, []
    for stem, suffix, content in _copies(plan, out, overwrite, has_points):
        outdated += [stem.with_suffix(other) for other in _SUFFIXES]
        if content is not None:
            files[stem.with_suffix(suffix)] = content
    write_files(files)
    for path in set(outdated) - set(files):
        path.unlink(missing_ok=True)


def _copies(
    plan: Plan, out: Path, overwrite: bool, has_points: bool
) -> Iterator[tuple[Path, str, bytes | None]]:
    """The stem, suffix and content of each file that is due."""

    def is_due(stem: Path, suffix: str) -> bool:
        return overwrite or not stem.with_suffix(suffix).exists()

    asked = [name for m in plan.methods.values() for name in getattr(m, "columns", {}).values()]
    for label, dataset in plan.datasets.items():
        if is_due(stem := _stem(out, "dataset", label), ".npz"):
            yield stem, ".npz", dataset_bytes(dataset, asked)

    study = plan.study.model_copy(update={"measures": []})
    things: list[tuple[Path, Json | None, object]] = [
        (_stem(out, "pool", label), dict(pool) if is_plain(dict(pool)) else None, pool)
        for name in plan.datasets
        for label, pool in plan.pools_of(name).items()
    ]
    things += [
        (_stem(out, "method", label), plan.built_in.get(label) if has_points else None, (study, m))
        for label, m in plan.methods.items()
    ]
    with local_code_by_value():
        for stem, settings, thing in things:
            if settings is None and is_due(stem, ".pickle"):
                yield stem, ".pickle", _pickled_code(thing)
            elif settings is not None and is_due(stem, ".json"):
                yield stem, ".json", json.dumps(settings).encode()


def load_trial(out: Path, group: Group, cell: Cell, trust: bool) -> Trial:
    """Without `trust`, nothing is unpickled or imported."""

    def find(kind: str, label: str, suffix: str) -> Path:
        plain, pickled = (_stem(out, kind, label).with_suffix(s) for s in (suffix, ".pickle"))
        if plain.exists() or not pickled.exists():
            return plain
        if not trust:
            raise ValueError(
                f"the {kind} {label!r} in {out} is a pickle, and opening that can run any code; "
                "pass trust=True if you trust the folder, or your own copy of the study as study="
            )
        return pickled

    data_file, pool_file, method_file = (
        find("dataset", group.dataset, ".npz"),
        find("pool", group.pool, ".json"),
        find("method", cell.method, ".json"),
    )
    with _reading(data_file, f"data set {group.dataset!r}"):
        dataset = read_dataset(data_file) if data_file.suffix == ".npz" else _load(data_file)
    with _reading(pool_file, f"pool {group.pool!r}"):
        pool = _load(pool_file)
        if pool_file.suffix == ".json":
            if not is_plain(pool):
                raise ValueError("it names code to import")
            pool = PoolSettings(**pool)
    with _reading(method_file, f"method {cell.method!r}"):
        stored = _load(method_file)
        if method_file.suffix == ".json":
            with refusing_imports():
                stored = bind_alone(stored, dataset, pool)
        study, method = stored
    return Trial(study, {cell.method: method}, dataset, pool, group.repeat, group.fold)


def _load(path: Path) -> Any:
    return (pickle.loads if path.suffix == ".pickle" else json.loads)(path.read_bytes())


@contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a pickle may raise anything
        cause = f"{type(error).__name__}: {error}" if path.exists() else "none was kept"
        raise ValueError(
            f"{path.parents[1]} has no usable copy of the {what} ({cause}); "
            "pass the study that made it as study="
        ) from error
