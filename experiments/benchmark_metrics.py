"""Metrics as objectives, against scikit-learn's functions on the same combined predictions.

    python experiments/benchmark_metrics.py [--quick]

Our time includes combining the members' predictions; scikit-learn is handed the result.
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics

from evoens import Pool
from evoens.measures import score

MEMBERS, KEPT = 100, 10
RIVALS = {
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "log_loss": metrics.log_loss,
    "f1": lambda y, p, **weights: metrics.f1_score(y, p > 0.5, **weights),
}


def make_pool(n_rows, kind, rng):
    y = rng.random(n_rows) < 0.5
    shared = 2.0 * y - 1 + rng.normal(size=n_rows)
    positive = expit(shared + rng.normal(size=(MEMBERS, n_rows)))
    if kind == "votes":  # as from fully grown trees, so that most rows tie
        positive = positive.round()
    weights = rng.uniform(0.5, 2, n_rows) if kind == "weighted" else None
    return Pool(np.stack([1 - positive, positive], axis=2), y, sample_weight=weights)


def least_seconds(call, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    return min(seconds)


def compare(pool, name, batch, repeats):
    rival = partial(RIVALS[name], pool.y, sample_weight=pool.sample_weight)
    predictions = [np.ascontiguousarray(pool.predict(weights)[:, 1]) for weights in batch]
    # Rounding can put a tied vote on either side of a half; evoens takes it as a tie.
    predictions = [np.where(np.isclose(p, 0.5, 0, 1e-12), 0.5, p) for p in predictions]
    ours, theirs = partial(score, pool, name, batch), lambda: list(map(rival, predictions))
    np.testing.assert_allclose(ours()[:, 0], theirs(), rtol=1e-9)
    ours, theirs = (least_seconds(call, repeats) / len(batch) for call in (ours, theirs))
    return {"evoens (µs)": 1e6 * ours, "scikit-learn (µs)": 1e6 * theirs, "ratio": theirs / ours}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="only 5,000 rows, timed once")
    quick = parser.parse_args().quick
    rng, rows = np.random.default_rng(0), []
    cases = [(5000, kind) for kind in ("probabilities", "votes", "weighted")]
    for n_rows, kind in cases if quick else [*cases, (200_000, "probabilities")]:
        pool = make_pool(n_rows, kind, rng)
        n_genomes = 50 if n_rows <= 5000 and not quick else 5
        batch = np.array([rng.permutation(MEMBERS) < KEPT for _ in range(n_genomes)])
        for name in RIVALS:
            timings = compare(pool, name, batch, repeats=1 if quick else 5)
            rows.append({"metric": name, "rows": n_rows, "pool": kind, **timings})
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
