"""What the tests of blends share: tables of predictions, with their true values."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from evoens import blend


def two_classes(n_rows=400, n_models=6, seed=0, offset=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(offset, 1.5, n_rows)
    noise = rng.normal(size=(n_rows, n_models)) * np.linspace(1, 2, n_models)
    table = pd.DataFrame(expit(signal[:, None] + noise)).add_prefix("model_")
    return table, (rng.random(n_rows) < expit(signal)).astype(int)


def values(n_rows=400, n_models=6, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n_rows)
    noise = rng.normal(size=(n_rows, n_models)) * np.linspace(0.6, 1.2, n_models)
    return pd.DataFrame(y[:, None] + noise).add_prefix("model_"), y


def three_classes(n_rows=300):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    logits = np.eye(3)[y] + rng.normal(size=(3, n_rows, 3))
    return dict(zip("abc", softmax(logits, axis=2), strict=True)), np.array(["u", "v", "w"])[y]


def quick(*arguments, **options):
    return blend(*arguments, **{"folds": 0, "random_state": 0} | options)
