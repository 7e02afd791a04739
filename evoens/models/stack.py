"""A stack: signed weights and offsets, on members' log-probabilities or values."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from evoens._types import Array


class Stack(NamedTuple):
    """A linear model of the members' predictions, as `StackSelection` fits it.

    It predicts ``offset + sum(weight * value)`` in regression. For classes, the probabilities are
    the softmax of ``offset + sum(weight * log(probability + floor))``.

    Parameters
    ----------
    weights : ndarray of shape (members,)
        Of any sign and sum. A member with 0 is not needed.
    offsets : ndarray of shape (classes,), or (1,) in regression
        What is added to each class's score, or to the value.
    floors : ndarray of shape (classes,), optional
        What is added to each class's probability, so that 0 has a logarithm; None in regression.

    Examples
    --------
    >>> import numpy as np
    >>> from evoens.models import Stack
    >>> Stack(np.array([2.0, -1.0]), np.array([0.5])).predict(np.array([[1.0, 2.0], [1.0, 0.0]]))
    array([1.5, 4.5])
    """

    weights: Array
    offsets: Array
    floors: Array | None = None

    def predict(self, predictions: Array) -> Array:
        """Combine the members' predictions.

        Parameters
        ----------
        predictions : ndarray of shape (members, rows, classes) or (members, rows)
            Probabilities, perhaps those of the second of two classes alone; or values.

        Returns
        -------
        ndarray
            Probabilities or values, shaped like one member's.
        """
        scores = np.zeros(predictions.shape[1:])
        for member in np.flatnonzero(self.weights):
            scores += self.weights[member] * stack_inputs(predictions[member], self.floors)
        if self.floors is None:
            return np.asarray(scores + self.offsets)
        if scores.ndim == 1:
            return np.asarray(expit(scores + self.offsets[1] - self.offsets[0]))
        return np.asarray(softmax(scores + self.offsets, axis=1))


def stack_inputs(prediction: Array, floors: Array | None) -> Array:
    """What a stack reads of one member: values, log-probabilities, or a lone class's log odds."""
    prediction = np.asarray(prediction, dtype=float)
    if floors is None:
        return prediction
    if prediction.ndim == 2:
        return np.asarray(np.log(prediction + floors))
    return np.asarray(np.log((prediction + floors[1]) / (1 + floors[0] - prediction)))
