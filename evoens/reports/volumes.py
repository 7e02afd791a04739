"""Hypervolumes of the searches in an ordinary study, each in its own objectives."""

from typing import Any

import numpy as np
import pandas as pd

from evoens.fronts import indicators
from evoens.plots.tables import CELL

ALIKE = ["objectives", "shared_pool", "basis"]


def hypervolumes(results: pd.DataFrame) -> pd.DataFrame:
    """Measure the front of each search of several objectives, on its selection rows.

    Fronts are scaled together only if they have the same data set, split, pool, size, objectives,
    loss, selection rows and source of members. A study of fronts has its indicators among its
    results already.

    Parameters
    ----------
    results : DataFrame
        From ``load_results(out, details=True)``.

    Returns
    -------
    DataFrame
        A row for each front: its cell, ``objectives``, ``shared_pool``, ``basis`` (its loss and
        selection rows), ``points`` and ``hypervolume``, from 0 to 1.

    See Also
    --------
    evoens.fronts.indicators : The same and more, for any fronts.
    """
    if "details" not in results:
        raise ValueError("results has no fronts; load it with details=True")
    study, keys = results.attrs.get("study", {}), [key for key in CELL if key in results]
    fronts = []
    for cell in results[[*keys, "details"]].to_dict("records"):
        details = cell.pop("details")
        if details.get("front") and len(details["objectives"]) > 1:
            signs = np.where(np.array(details["directions"]) == "min", 1, -1)
            cell["objectives"] = ", ".join(sorted(details["objectives"]))
            cell["shared_pool"] = bool(details.get("shared_pool"))
            cell["basis"] = _basis(details, cell["method"], study)
            cell["costs"] = (signs * details["front"])[:, np.argsort(details["objectives"])]
            fronts.append(cell | {"points": len(details["front"])})
    table = pd.DataFrame(fronts, columns=[*keys, *ALIKE, "points", "costs"])
    table["hypervolume"] = np.nan
    comparable = ["dataset", "pool", "repeat", "fold", "size", *ALIKE]
    for _, costs in table.groupby(comparable, dropna=False)["costs"]:
        table.loc[costs.index, "hypervolume"] = indicators(list(costs))["hypervolume"].to_numpy()
    return table.drop(columns="costs")


def _basis(details: dict[str, Any], label: str, study: dict[str, Any]) -> str:
    """A search's loss and selection rows. Older stores have them only in the study's settings."""
    method = {entry["label"]: entry for entry in study.get("methods", [])}.get(label, {})
    loss, rows = (
        details.get(key) or method.get(key) or study.get(key) for key in ("loss", "select_on")
    )
    return f"{_loss_name(loss)}; {rows}" if loss or rows else ""


def _loss_name(loss: Any) -> str:
    if not isinstance(loss, dict):
        return str(loss)
    parameters = [f"{key}={value}" for key, value in loss.items() if key != "name"]
    return f"{loss['name']} ({', '.join(parameters)})" if parameters else str(loss["name"])
