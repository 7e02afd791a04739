"""A cascade's stages: members in turn, each called only for the rows that are still unsure."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from evoens._types import Array

_OF_EACH_STAGE = ("members", "margins", "keeps", "weights", "offsets")


class Stages(NamedTuple):
    """The rule of a cascade, as `CascadeSelection` decodes it.

    Each row has a score for each class, and its probabilities are their softmax. A stage calls its
    member for the rows whose highest score leads the next by less than the stage's margin. Their
    scores become ``keep * score + weight * log(probability + floor) + offset``. So a row may skip
    one stage and still take a later one, whose margin is wider.

    Parameters
    ----------
    members : ndarray of shape (stages,)
        The index of each stage's member.
    margins : ndarray of shape (stages,)
        Infinity for a stage that every row takes, as they do the first.
    keeps, weights : ndarray of shape (stages,)
        What the score so far, and the member's log-probability, are multiplied by.
    offsets : ndarray of shape (stages, classes)
        What each stage adds to each class's score.
    floors : ndarray of shape (classes,)
        What is added to each class's probability, so that 0 has a logarithm.
    handicaps : ndarray of shape (classes,)
        What is taken from each class's score to measure the lead. They put the unsure rows at a
        decision threshold other than a half, and change no probability.

    Examples
    --------
    >>> import numpy as np
    >>> from evoens import Pool
    >>> from evoens.problems import CascadeSelection
    >>> pool = Pool([[0.01, 0.4], [0.2, 0.9]], [0, 1], costs=[1, 10])
    >>> problem = CascadeSelection(pool, calibrate=False)
    >>> genome = problem.space.join(
    ...     members=[0, 1], margins=[0.0, 2.0], keeps=[0.0, 0.0], weights=[1.0, 1.0]
    ... )
    >>> probabilities, called = problem.decode(genome).predict(pool.predictions)
    >>> probabilities[:, 1].round(2), called[1]
    (array([0.01, 0.9 ]), array([False,  True]))
    """

    members: Array
    margins: Array
    keeps: Array
    weights: Array
    offsets: Array
    floors: Array
    handicaps: Array

    def predict(self, predictions: Array) -> tuple[Array, Array]:
        """Run the cascade on the members' predictions. Only those that it calls are read.

        Parameters
        ----------
        predictions : ndarray of shape (members, rows, classes)
            Every member's probabilities.

        Returns
        -------
        probabilities : ndarray of shape (rows, classes)
            The cascade's.
        called : ndarray of bool, shape (members, rows)
            Whether each member is called for each row.
        """
        called = np.zeros(predictions.shape[:2], dtype=bool)
        probabilities, called[self.members] = self.run(
            lambda member, rows: predictions[member].take(rows, axis=0), predictions.shape[1]
        )
        return probabilities, called

    def run(self, ask: Callable[[int, Array], Array], n_rows: int) -> tuple[Array, Array]:
        """Run the cascade, asking each member once, for just the rows that reach it.

        Parameters
        ----------
        ask : callable
            ``ask(member, rows)`` gives that member's probabilities, of shape (rows, classes), for
            the rows at these positions. A row that it answers with NaN goes no further.
        n_rows : int
            How many rows there are.

        Returns
        -------
        probabilities : ndarray of shape (rows, classes)
            The cascade's.
        reached : ndarray of bool, shape (stages, rows)
            Whether each row takes each stage.
        """
        # NumPy is slow along a short axis, so the classes come first here.
        scores, leads = np.zeros((len(self.floors), n_rows)), np.zeros(n_rows)
        reached = np.zeros((len(self.members), n_rows), dtype=bool)
        for stage, member in enumerate(self.members.tolist()):
            reached[stage] = leads < self.margins[stage]
            if len(rows := np.flatnonzero(reached[stage])):
                updated = np.log(np.add(ask(member, rows).T, self.floors[:, None], order="C"))
                updated *= self.weights[stage]
                updated += self.keeps[stage] * scores.take(rows, axis=1)
                updated += self.offsets[stage, :, None]
                for of_class, own in zip(scores, updated, strict=True):
                    of_class[rows] = own
                leads[rows] = leads_of((updated - self.handicaps[:, None]).T)
        return np.ascontiguousarray(softmax(scores, axis=0).T), reached

    def _select(self, kept: Array) -> Self:
        """Only the stages that these booleans mark."""
        return self._replace(**{name: getattr(self, name)[kept] for name in _OF_EACH_STAGE})

    def _then(self, later: "Stages") -> Self:
        """These stages, and after them those of a cascade with the same floors."""
        joined = {
            name: np.concatenate([getattr(self, name), getattr(later, name)])
            for name in _OF_EACH_STAGE
        }
        return self._replace(**joined)


def leads_of(scores: Array) -> Array:
    """How far each row's highest score is above its second."""
    highest, second = scores[:, 0], np.full(len(scores), -np.inf)
    for column in scores.T[1:]:
        second = np.maximum(second, np.minimum(highest, column))
        highest = np.maximum(highest, column)
    return np.asarray(highest - second)
