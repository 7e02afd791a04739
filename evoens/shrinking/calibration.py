"""Calibrating a model's probabilities on labels."""

import numpy as np
from scipy import special
from scipy.optimize import minimize

from evoens._types import Array

_MAX_FITTED_ENTRIES = 200_000  # rows times classes


def calibrate(probabilities: Array, targets: Array, weight: Array) -> Array:
    """The best fit to the labels of softmax(exponent * log p + an offset for each class)."""
    n_classes = probabilities.shape[1]
    all_logs = np.log(probabilities + 0.002 / n_classes)
    most = max(2000, _MAX_FITTED_ENTRIES // n_classes)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weight))[:most]
    logs, shares = all_logs[rows], weight[rows] / weight[rows].sum()
    truth = targets[rows, None] == np.arange(n_classes)
    ridge = 0.1 / len(rows)  # keeps the offsets finite where the classes separate

    def loss(parameters: Array) -> tuple[float, Array]:
        exponent, offsets = parameters[0], parameters[1:]
        fitted = special.log_softmax(exponent * logs + offsets, axis=1)
        misses = shares[:, None] * (np.exp(fitted) - truth)
        gradient = np.append((misses * logs).sum(), misses.sum(axis=0) + ridge * offsets)
        return -shares @ fitted[truth] + ridge * offsets @ offsets / 2, gradient

    bounds = [(1, 10)] + [(None, None)] * n_classes
    found = minimize(loss, np.append(1, np.zeros(n_classes)), jac=True, bounds=bounds).x
    return np.asarray(special.softmax(found[0] * all_logs + found[1:], axis=1))
