"""Kernel ridge regression on binned rows, for the slanted trends that trees can only step along.

The Gaussian kernel's distance is learnt from the fitted function's own gradients, as in the
recursive feature machine (Radhakrishnan et al., 2024). Landmark rows stand for the others
(Williams and Seeger, 2001), so the work grows with the rows and not with their square.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from evoens._types import Array
from evoens.trees.binned_rows import BinnedRows
from evoens.trees.binning import MISSING_BIN, CategoryBins, NumberBins

_MAX_ROWS = 16_000  # that are fitted
_DISTANCE_ROWS = 4000  # from which the distance is learnt
_ROUNDS = 3  # of learning it
_LANDMARKS = 300
_WIDTH = 1.6  # of the kernel, in root mean square distances from the centre
_RIDGES = np.logspace(-4, 2, 13)  # in rows of weight 1
_JITTER = 1e-5  # as landmarks may coincide
_PRIOR_ROWS = 10  # that draw a category's mean towards the mean of all
_BLOCK = 4096  # rows predicted at once


class _Sample(NamedTuple):
    features: Array
    y: Array
    weights: Array


class _KernelFit(NamedTuple):
    projection: Array  # (columns, columns), into the space where the kernel has width 1
    landmarks: Array  # in that space
    coefficients: Array
    held_error: float

    def predict(self, features: Array) -> Array:
        prediction: Array = _kernel(features @ self.projection, self.landmarks) @ self.coefficients
        return prediction


def smooth(training: BinnedRows, held: BinnedRows, rows: BinnedRows) -> Array:
    """Predict `rows` from `training`, with the ridge and the distance that do best on `held`.

    Both are in random order, and their targets are centred.
    """
    values = [
        _bin_values(column, bins, training)
        for column, bins in zip(rows.binning.columns, training.bins, strict=True)
    ]

    def features_of(bins: Array) -> Array:
        return np.column_stack(list(map(np.take, values, bins)))

    def first(n: int, of: BinnedRows) -> _Sample:
        return _Sample(features_of(of.bins[:, :n]), of.targets[0, :n], of.weights[:n])

    few, judges = first(_DISTANCE_ROWS, training), first(_DISTANCE_ROWS, held)
    fits = [_fit(np.eye(len(values)), few, judges)]
    for _ in range(_ROUNDS):
        fits.append(_fit(_learn_projection(fits[-1], few.features), few, judges))
    best = min(fits, key=lambda fit: fit.held_error)
    if len(training) > _DISTANCE_ROWS:
        best = _fit(best.projection, first(_MAX_ROWS, training), judges)
    blocks = np.array_split(rows.bins, 1 + len(rows) // _BLOCK, axis=1)
    prediction = np.concatenate([best.predict(features_of(block)) for block in blocks])
    return prediction.clip(training.targets.min(), training.targets.max())


def _bin_values(column: NumberBins | CategoryBins, bins: Array, training: BinnedRows) -> Array:
    """A standardised number for each bin: its middle, or a category's mean target."""
    weights = np.bincount(bins, training.weights, column.n_bins)
    if isinstance(column, CategoryBins):
        totals = np.bincount(bins, training.weights * training.targets[0], column.n_bins)
        values = totals / (weights + _PRIOR_ROWS)
    elif len(column.edges) < 2:
        values = np.arange(column.n_bins, dtype=float)
    else:
        bounds = np.pad(column.edges.astype(float), 1, "reflect", reflect_type="odd")
        middles = (bounds[:-1] + bounds[1:]) / 2
        mean = np.average(middles, weights=np.delete(weights, MISSING_BIN) + 1e-9)
        values = np.insert(middles, MISSING_BIN, mean)
    values = values - np.average(values, weights=weights)
    spread = np.sqrt(np.average(values**2, weights=weights)) or 1
    tamed: Array = 2 * np.arcsinh(values / spread / 2)  # lest a long tail fill the space
    return tamed


def _kernel(points: Array, landmarks: Array) -> Array:
    exponents = points @ landmarks.T
    exponents -= np.square(points).sum(axis=1, keepdims=True) / 2
    exponents -= np.square(landmarks).sum(axis=1) / 2
    similarity: Array = np.exp(exponents, out=exponents)
    return similarity


def _fit(projection: Array, training: _Sample, held: _Sample) -> _KernelFit:
    """Fit at every ridge with one decomposition, and keep the best."""
    spread = np.sqrt((training.features @ projection).var(axis=0).sum()) or 1
    projection = projection / (_WIDTH * spread)
    points = training.features @ projection
    landmarks = points[:_LANDMARKS]
    root_weights = np.sqrt(training.weights)
    design = _kernel(points, landmarks) * root_weights[:, None]
    penalty = _kernel(landmarks, landmarks) + _JITTER * np.eye(len(landmarks))
    variances, axes = eigh(design.T @ design, penalty)
    along_axes = (root_weights * training.y) @ design @ axes
    solutions = axes @ (along_axes[:, None] / (variances.clip(min=0)[:, None] + _RIDGES))
    predictions = _kernel(held.features @ projection, landmarks) @ solutions
    errors = held.weights @ np.square(predictions - held.y[:, None])
    return _KernelFit(projection, landmarks, solutions[:, errors.argmin()], errors.min())


def _learn_projection(fit: _KernelFit, features: Array) -> Array:
    """Stretch the directions along which the fitted function changes most."""
    points = features @ fit.projection
    pulls = _kernel(points, fit.landmarks) * fit.coefficients
    slopes = pulls @ fit.landmarks - pulls.sum(axis=1, keepdims=True) * points
    gradients = slopes @ fit.projection.T
    squared_slopes, directions = np.linalg.eigh(gradients.T @ gradients)
    projection: Array = directions * squared_slopes.clip(min=0) ** 0.25
    return projection
