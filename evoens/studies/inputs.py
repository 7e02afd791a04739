"""The copies of a study's data and methods from which `load_model` rebuilds a point.

They are pickles, so they lie beside the store and not in it: results can be read, and passed on,
without the data and without running any code.
"""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import cloudpickle

from evoens.studies.imports import local_code_by_value
from evoens.studies.plan import Plan
from evoens.studies.store import Cell, Group
from evoens.studies.trials import Trial

FOLDER = "inputs"


def _path(out: Path, kind: str, label: str) -> Path:
    digest = hashlib.sha256(ascii(label).encode()).hexdigest()[:16]  # a label may be any text
    return out / FOLDER / f"{kind}-{digest}.pickle"


def _pickled(thing: object) -> bytes | None:
    try:
        return bytes(cloudpickle.dumps(thing))
    except Exception:  # it holds a lock, an open file or the like
        return None


def can_be_pickled(thing: object) -> bool:
    return _pickled(thing) is not None


def save_inputs(plan: Plan, out: Path, overwrite: bool) -> None:
    study = plan.study.model_copy(update={"measures": []})
    pools = {label: pool for name in plan.datasets for label, pool in plan.pools_of(name).items()}
    things: dict[Path, Any] = {
        **{_path(out, "dataset", label): data for label, data in plan.datasets.items()},
        **{_path(out, "pool", label): pool for label, pool in pools.items()},
        **{_path(out, "method", label): (study, method) for label, method in plan.methods.items()},
    }
    (out / FOLDER).mkdir(exist_ok=True)
    with local_code_by_value():
        for path, thing in things.items():
            if path.exists() and not overwrite:
                continue
            if (content := _pickled(thing)) is None:
                path.unlink(missing_ok=True)
            else:
                path.with_suffix(".draft").write_bytes(content)
                path.with_suffix(".draft").replace(path)


def load_trial(out: Path, group: Group, cell: Cell) -> Trial:
    def load(kind: str, label: str) -> Any:
        try:
            return pickle.loads(_path(out, kind, label).read_bytes())
        except Exception as error:
            raise ValueError(
                f"{out} has no usable copy of the {kind} {label!r} ({type(error).__name__}); "
                "pass the study that made it as study="
            ) from error

    study, method = load("method", cell.method)
    dataset, pool = load("dataset", group.dataset), load("pool", group.pool)
    return Trial(study, {cell.method: method}, dataset, pool, group.repeat, group.fold)
