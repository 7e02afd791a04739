"""Upgrades of the state that 0.2 pickled. Where 0.1 had the class too, they cover its state."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from evoens.migrations.versioned_state import State


class OldDataclass:
    """Stands in for a private dataclass that is gone, until its holder is upgraded."""


class Point(NamedTuple):
    """A row of a compressed estimator's front."""

    small: Any
    n_bytes: int | None
    score: float


def pruned_ensemble(state: State) -> State:
    state = {"metric": None, "use_labels": None} | state
    if "ensemble_" in state:
        state["preprocessing_"], state["target_transformer_"] = state.pop("_wrapping", (None, None))
    return state


def compressed_estimator(state: State) -> State:
    state = {"use_labels": None, "monotonic_cst": None} | state
    if "_compression" not in state:  # not fitted
        return state
    found, chosen = state.pop("_compression"), state.pop("_point")
    leaves = [point.small.model.trees.n_leaves for point in found.points]
    table = [
        {"leaves": size, "bytes": point.n_bytes, "bytes_of": f"{state['format'] or 'onnx'} file"}
        | {"loss": point.score, "scored_on": found.scored_on}
        for size, point in zip(leaves, found.points, strict=True)
    ]
    models = [vars(point.small) | {"model": vars(point.small.model)} for point in found.points]
    names = {"against": "leaves", "loss": found.metric}
    return state | {
        "_front": {"table": table, "whole": found.large_score, "models": models} | names,
        "_chosen": leaves.index(chosen.small.model.trees.n_leaves),
        "_large": {"leaves": found.large_leaves, "bytes": found.large_bytes, "note": found.note},
    }


def study_model(state: State) -> State:
    names = state["_member_names"] if state["model"] is None else None
    return state | {"member_names": names, "_drawn": None, "_combined": None}


def binned_rows(state: State, families: Mapping[str, object]) -> State:
    family = families[state.pop("link")]
    return state | {"family": family, "directions": None}
