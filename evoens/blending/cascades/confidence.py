"""Models that give only a label and a confidence, and how those become probabilities."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from evoens._types import Array

MISSING, STRAY = -1, -2  # in place of a label: there is none, or it is no class

_LEVELS = 33  # quantiles of a model's confidence that are kept, to rank new values by
_KNOTS = np.linspace(0, 1, 6)  # the ranks at which the curve may bend
# The regression has one ridge, so these say how freely each kind of term moves.
_CURVE_SCALE, _SLOPE_SCALE = 3.0, 1.75


class Answers(NamedTuple):
    """One model's labels, as positions among the classes, and its confidence in each."""

    labels: Array
    confidence: Array

    def take(self, rows: Array) -> "Answers":
        return Answers(self.labels[rows], self.confidence[rows])


class Reliability(NamedTuple):
    """How often a model is right, by its label and by the rank of its confidence.

    The log odds are ``curve + offsets[label] + slopes[label] * (rank - 0.5)``, where the curve and
    the rank are interpolated between their values at the `levels` of confidence.
    """

    levels: Array
    ranks: Array
    curve: Array
    offsets: Array
    slopes: Array
    mistakes: Array | None  # for each label, the shares of the true classes when it is wrong

    @classmethod
    def fit(
        cls, answers: Answers, targets: Array, row_weights: Array, n_classes: int, is_dense: bool
    ) -> Self:
        """By a logistic regression. With `is_dense`, it counts the mistakes of each kind too."""
        is_class = answers.labels >= 0
        labels, confidence = answers.take(is_class)
        targets, row_weights = targets[is_class], row_weights[is_class]
        counted = np.sort(confidence[row_weights > 0] if row_weights.any() else answers.confidence)
        levels = np.unique(np.quantile(counted, np.linspace(0, 1, _LEVELS), method="nearest"))
        places = counted.searchsorted(levels, "left") + counted.searchsorted(levels, "right")
        ranks = places / (2 * len(counted))

        hats = np.array([np.interp(ranks, _KNOTS, peak) for peak in np.eye(len(_KNOTS))])
        bends = np.column_stack([np.interp(confidence, levels, hat) for hat in hats])
        named = sparse.eye_array(n_classes, format="csr")[labels]
        tilted = named * (np.interp(confidence, levels, ranks)[:, None] - 0.5)
        terms = sparse.hstack([_CURVE_SCALE * bends, named, _SLOPE_SCALE * tilted])
        # One more row of each outcome, as a model may never be wrong.
        terms = sparse.vstack([terms, sparse.csr_array((2, terms.shape[1]))], format="csr")
        outcomes, weights = np.append(labels == targets, [0, 1]), np.append(row_weights, [1, 1])
        fitted = LogisticRegression(solver="newton-cg").fit(terms, outcomes, weights)
        heights, offsets, slopes = np.split(fitted.coef_[0], [len(_KNOTS), -n_classes])
        curve = fitted.intercept_ + _CURVE_SCALE * heights @ hats

        mistakes = None
        if is_dense:
            mistakes = np.full((n_classes, n_classes), 0.5)
            np.add.at(mistakes, (labels, targets), row_weights)
            np.fill_diagonal(mistakes, 0)
            mistakes /= mistakes.sum(axis=1, keepdims=True)
        return cls(levels, ranks, curve, offsets, _SLOPE_SCALE * slopes, mistakes)

    def chances(self, answers: Answers) -> Array:
        """The probability that each label is right."""
        labels, confidence = answers
        rank, curve = (np.interp(confidence, self.levels, of) for of in (self.ranks, self.curve))
        return np.asarray(expit(curve + self.offsets[labels] + self.slopes[labels] * (rank - 0.5)))

    def probabilities(self, answers: Answers) -> Array:
        """Those of every class, of shape (rows, classes). They are equal for a stray label."""
        assert self.mistakes is not None
        chances = self.chances(answers)
        probabilities = (1 - chances[:, None]) * self.mistakes[answers.labels]
        probabilities[np.arange(len(chances)), answers.labels] = chances
        probabilities[answers.labels == STRAY] = 1 / len(self.mistakes)
        return np.asarray(probabilities)


class Shortlists:
    """Of very many classes, the few that the models name for each row.

    A row has a place for each model, and one more. A label takes its model's place, unless the row
    has it already. A model gives every place but its label's the same probability, so a cascade
    that treats all places alike learns nothing from the labels of models that it has not called.
    """

    def __init__(self, n_rows: int, n_models: int, n_classes: int) -> None:
        self.labels, self._n_classes = np.full((n_rows, n_models + 1), -1), n_classes

    def place(self, model: int, rows: Array, labels: Array) -> Array:
        """List a model's labels for these rows, and give the place of each."""
        matches = self.labels[rows] == labels[:, None]
        is_new = ~matches.any(axis=1)
        self.labels[rows[is_new], model] = labels[is_new]
        return np.where(is_new, model, matches.argmax(axis=1))

    def probabilities(self, model: int, rows: Array, labels: Array, chances: Array) -> Array:
        """List a model's labels, and give its probability for each place."""
        n_places = self.labels.shape[1]
        chances = chances.clip(min=1.05 / n_places)  # so that its own label leads
        chances[labels == STRAY] = 1 / n_places
        probabilities = np.repeat((1 - chances[:, None]) / (n_places - 1), n_places, axis=1)
        probabilities[np.arange(len(rows)), self.place(model, rows, labels)] = chances
        return probabilities

    def most_probable(self, by_place: Array) -> Array:
        """Each row's class."""
        places = np.where(self.labels < 0, -1, by_place).argmax(axis=1)
        return np.asarray(self.labels[np.arange(len(places)), places].clip(min=0))

    def over_classes(self, by_place: Array) -> Array:
        """Probabilities of shape (rows, classes). The classes that none has named share evenly."""
        # The last place is never a model's, so it has what every unnamed place has.
        is_named = (self.labels >= 0) & (by_place > by_place[:, -1:] * (1 + 1e-9))
        rest = np.where(is_named, 0, by_place).sum(axis=1) / (
            self._n_classes - is_named.sum(axis=1)
        )
        probabilities = np.repeat(rest[:, None], self._n_classes, axis=1)
        probabilities[is_named.nonzero()[0], self.labels[is_named]] = by_place[is_named]
        return probabilities
