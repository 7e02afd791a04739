"""A store with made-up scores, to report on."""

import json
from itertools import product

import numpy as np

from evoens.reports import write_report
from evoens.store import database as store
from evoens.store.database import Cell, Group, Record

CLASSIFICATION = ("brier", "accuracy", "cross_entropy")


def search_details(rng):
    error = np.sort(rng.random(6))
    return {
        "objectives": ["error", "ambiguity"],
        "directions": ["min", "max"],
        "front": np.column_stack([error, np.sqrt(error)]).tolist(),
        "history": [[10 * 2**i, [error[-1 - i], error[i]]] for i in range(6)],
        "shared_pool": True,
    }


def make_store(
    folder,
    methods=("a", "b", "c"),
    repeats=10,
    datasets=("d",),
    sizes=(10,),
    scores=CLASSIFICATION,
    fails=lambda method, repeat: False,
    searching=(),
    still_to_run=0,
    noise=0.002,
    **settings,
):
    """A store in which each method scores 0.01 worse than the one before."""
    rng = np.random.default_rng(0)
    cells = list(product(datasets, range(repeats), enumerate(methods), sizes))
    study = {
        "datasets": [{"label": name, "description": f"{name}: 100 rows"} for name in datasets],
        "pools": [{"label": "forest"}],
        "methods": [
            {"label": m} | ({"evaluations": 500} if m in searching else {}) for m in methods
        ],
        **{"seed": 0, "repeats": repeats, "folds": None, "select_on": "validation"},
        "loss": "brier",
        **{"metric": scores[0], "higher_is_better": False},
        **settings,
    }
    with store.writing(folder) as writer:
        roles = {
            m: {"role": "strategy" if m in searching else "baseline", "own": True} for m in methods
        } | {m: {"role": "yardstick", "own": False} for m in ("full", "fresh", "prior")}
        expected = len(cells) + still_to_run
        writer.begin(study=study, methods=roles, scores=scores, expected_cells=expected)
        for dataset, repeat, (place, method), size in cells:
            score = 0.2 + 0.01 * place + rng.normal(0, noise)
            details = {}
            if searching:
                details = search_details(rng) if method in searching else {}
                details["position"] = {"error": score, "ambiguity": rng.random() / 3}
            values = json.dumps(dict.fromkeys(scores, score))
            record = Record(
                size or 3, 9 + place, 500, 0.1, None, values, json.dumps(details), '{"x": "1"}'
            )
            if fails(method, repeat):
                record = Record(error=f"=ValueError: <b>{method}</b> broke")
            writer.add(Group(dataset, "forest", repeat, 0), Cell(method, size), record)
    return folder


def page_of(folder):
    return write_report(folder).read_text(encoding="utf-8")
