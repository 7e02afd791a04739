"""Which changes a study with finished cells allows: it may grow, and nothing else."""

from typing import Any

from evoens.studies.store import Json

_FIXED = ("task", "seed", "split", "folds", "fixed_split", "select_on", "loss", "measures")


def merge_settings(old: Json, new: Json, in_use: dict[str, set[Any]]) -> Json:
    """Settings that describe both the stored cells and the new ones.

    Raises a ValueError that names the change if the two could not stand in one table.
    """
    if not in_use["methods"]:
        return new
    _check_same("", {key: old[key] for key in _FIXED}, {key: new[key] for key in _FIXED})
    if dropped := sorted(in_use["sizes"] - {0, *new["sizes"]}):
        raise ValueError(f"it has results for size {dropped[0]}, which is not among the new sizes")
    merged = new | {"repeats": max(new["repeats"], max(in_use["repeats"]) + 1)}
    for key, noun in {"datasets": "data set", "pools": "pool", "methods": "method"}.items():
        entries = {entry["label"]: entry for entry in new[key]}
        for before in old[key]:
            label = before["label"]
            if label not in in_use[key]:
                continue
            if label not in entries and key != "methods":
                raise ValueError(f"it has results for the {noun} {label!r}, which is now left out")
            after = entries.setdefault(label, before)
            if key != "datasets":
                _check_same(f"{noun} {label!r}: ", before, after)
            elif before["fingerprint"] != after["fingerprint"]:
                raise ValueError(f"the data in {label!r} changed")
        merged[key] = list(entries.values())
    return merged


def _check_same(owner: str, before: Json, after: Json) -> None:
    for key in {**before, **after}:
        if before.get(key) != after.get(key):
            was, now = (
                f"{side[key]!r:.100}" if key in side else "unset" for side in (before, after)
            )
            raise ValueError(f"{owner}{key} was {was} and is now {now}")
