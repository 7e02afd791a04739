"""Which members of a pool to stack."""

import numpy as np

from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.measures.constraints import Constraints
from evoens.measures.losses import LossLike, pinball_level
from evoens.measures.objectives import Objectives, check_objectives, metric_of
from evoens.migrations.versioned_state import State
from evoens.models.stack import Stack
from evoens.pool import Pool
from evoens.problems.base import Crossover, Mutation
from evoens.problems.stack_fit import fit_stack
from evoens.problems.stack_quadratic import Quadratic
from evoens.problems.tree_selection import TreeSelection

COST_POWERS = (0, 0.5, 1)  # forward selection divides a member's gain by its cost to each of these
_MOST_REMEMBERED = 4096  # fitted stacks


class StackSelection(TreeSelection):
    """Keep some members of a pool, and fit a linear model of their predictions.

    The space is a `Subset`: a genome has a boolean for each member. The kept members get signed
    weights and offsets, on their log-probabilities or values, from a penalised convex fit on the
    pool's rows. A member whose weight comes out as 0 adds nothing to the "size" or the "cost".

    Parameters
    ----------
    pool : Pool
        The members' predictions on the selection rows.
    size : int, optional
        How many members the fit is offered. By default any number but none.
    objectives : sequence of str, Objective or Metric, default=("error", "size")
        What to optimise: names in `evoens.measures.OBJECTIVES`, metrics, or functions.
    loss : str or Metric, optional
        The loss behind "error": by default "cross_entropy", or "squared" for regression. The
        weights are fitted under "mae" or a quantile loss if this is one, or by default if an
        objective is; and otherwise under the log loss or a squared loss.
    max_cost : float, optional
        The most that the kept members' `pool.costs` may sum to.
    constraints : sequence of Constraint, optional
        Limits on anything that could be an objective.
    mutation : callable, optional
        `mutation(genomes, rng)` replaces the space's own.
    crossover : callable, optional
        `crossover(a, b, rng)` replaces the space's own.

    Notes
    -----
    Each evaluation is a fit, so is slow; `forward_selection` gives a quick start. The fit has seen
    the pool's labels, so judge a stack on other rows.

    The inputs are the members' values, or `ln(probability + floor)`. A class's floor is 0.002, or a
    twentieth of its share if that is less. Newton's method minimises a loss, summed over the rows,
    plus these penalties of our own, where `c(x, s)` is `3 s ln cosh(x / s)`:

    - `2.5 (w - 1/k)**2` for each of the k weights, which spreads weight over members that the rows
      cannot tell apart.
    - `10 max(-w, 0)` for each weight, so that a negative one needs evidence and many stay at 0.
    - `c(sum(w) - 1, 0.2)`, and `c(offset, 0.1)` for each offset. These hold against noise, but
      yield to models that are clearly unsure or biased.

    For classes the loss is the log loss, and the first of two classes has no offset. Values are
    centred on the mean target, and scaled by the typical residual of a least-squares fit. Their
    loss is half the squared residual, which turns linear beyond `0.1 sqrt(rows)` typical residuals,
    so that a few outliers cannot rule a small fit. Under "mae" or "quantile" it is twice the
    pinball loss, with its corner rounded. Weighted rows count as Kish's effective number.

    References
    ----------
    .. [1] Wolpert, "Stacked generalization", Neural Networks 5, 1992.
    .. [2] Breiman, "Stacked regressions", Machine Learning 24, 1996.

    Examples
    --------
    >>> import numpy as np
    >>> from evoens import Pool, search
    >>> from evoens.problems import StackSelection
    >>> y, error, noise = np.random.default_rng(0).normal(size=(3, 5000))
    >>> pool = Pool([y + error, y + 2 * error, y + noise], y, task="regression")
    >>> problem = StackSelection(pool, size=2, objectives="error")
    >>> problem.decode(search(problem, "one_plus_one", 20, random_state=0).best()).weights.round(2)
    array([ 2., -1.,  0.])
    """

    _learns_from_labels = True

    def __init__(
        self,
        pool: Pool,
        size: int | None = None,
        objectives: Objectives = ("error", "size"),
        loss: LossLike = None,
        *,
        max_cost: float | None = None,
        constraints: Constraints = (),
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        if loss is None:
            metrics = filter(None, map(metric_of, check_objectives(objectives)))
            loss = next(filter(pinball_level, metrics), None)
        super().__init__(
            pool,
            size,
            objectives,
            loss,
            max_cost=max_cost,
            constraints=constraints,
            mutation=mutation,
            crossover=crossover,
        )
        self.lookahead = 1  # each genome needs a fit of its own
        self._stacks: dict[bytes, Stack] = {}

    def _to_state(self) -> State:
        return super()._to_state() | {"_stacks": {}}

    def decode(self, genome: Array) -> Stack:  # type: ignore[override]
        """Fit the stack that a genome stands for.

        Parameters
        ----------
        genome : ndarray
            One genome.

        Returns
        -------
        Stack
            Its `weights`, with 0 for the dropped members, its `offsets`, and `predict`.
        """
        members = np.flatnonzero(self._weights(self.space._check([genome]))[0])
        if (stack := self._stacks.get(members.tobytes())) is None:
            if len(self._stacks) >= _MOST_REMEMBERED:
                self._stacks.clear()
            stack = fit_stack(self.pool, self._evaluator.loss, members).stack
            self._stacks[members.tobytes()] = stack
        return stack._replace(weights=stack.weights.copy(), offsets=stack.offsets.copy())

    def combine(self, genome: Array, predictions: Array) -> tuple[Array, Array]:
        stack = self.decode(genome)
        return stack.predict(predictions), stack.weights != 0

    def forward_selection(self) -> Array:
        """Choose members greedily, for the `initial` genomes of a search.

        A member's gain is estimated from one fit of all members, so this is quick.

        Returns
        -------
        ndarray of shape (n, members)
            The genomes along the way that meet `size` and `max_cost`, from the smallest.
        """
        everyone = np.arange(len(self.pool))
        return self._forward(fit_stack(self.pool, self._evaluator.loss, everyone).quadratic)

    def _forward(self, quadratic: Quadratic) -> Array:
        costs = np.ones(len(self.pool)) if self.pool.costs is None else self.pool.costs
        max_cost = np.inf if self.max_cost is None else self.max_cost * (1 + ROUNDING)
        paths = []
        for power in COST_POWERS if np.ptp(costs) else (0,):
            order = quadratic.forward_order(costs, max_cost, power)
            path = np.zeros((len(order), len(costs)), dtype=bool)
            path[:, order] = np.tri(len(order), dtype=bool)
            paths.append(path)
        genomes = np.unique(np.vstack(paths), axis=0)
        genomes = genomes[self.violation(genomes) == 0]
        return np.asarray(genomes[genomes.sum(axis=1).argsort(kind="stable")])
