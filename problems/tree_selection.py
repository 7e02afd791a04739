"""Which members of a pool to keep."""

import numpy as np

from evoens._checks import check_count
from evoens._types import Array
from evoens.measures.constraints import Constraints
from evoens.measures.losses import LossLike
from evoens.measures.objectives import Objectives
from evoens.operators import Subset, subsets
from evoens.pool import Pool
from evoens.problems.base import Crossover, Mutation, replaces_violation
from evoens.problems.built_in import PoolProblem, affordable, excess


class TreeSelection(PoolProblem):
    """Keep some members of a pool, of any kind, with equal weights.

    The space is a `Subset`: a genome has a boolean for each member.

    Parameters
    ----------
    pool : Pool
        The members' predictions on the selection rows.
    size : int, optional
        How many members to keep. By default any number but none.
    objectives : sequence of str, Objective or Metric, default=("error", "ambiguity")
        What to optimise: names in `evoens.measures.OBJECTIVES`, metrics, or functions.
    loss : str or Metric, optional
        The loss behind "error" and "ambiguity": by default "cross_entropy", or "squared" for
        regression.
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
    A mutation flips each bit, and then adds or drops random members to restore the size. Our
    choices are the rate of flips, 2 / members but at most 1/2, and the crossover, which keeps the
    members that the parents share and deals out the rest.

    References
    ----------
    Ivascu (2023), section 5.4.

    Examples
    --------
    >>> from evoens import Pool, search
    >>> from evoens.problems import TreeSelection
    >>> pool = Pool([[1, 2], [3, 4], [9, 9]], [2, 3], task="regression")
    >>> problem = TreeSelection(pool, size=2, objectives="error")
    >>> problem.decode(search(problem, "one_plus_one", 50, random_state=0).best())
    array([0.5, 0.5, 0. ])
    """

    def __init__(
        self,
        pool: Pool,
        size: int | None = None,
        objectives: Objectives = ("error", "ambiguity"),
        loss: LossLike = None,
        *,
        max_cost: float | None = None,
        constraints: Constraints = (),
        mutation: Mutation | None = None,
        crossover: Crossover | None = None,
    ) -> None:
        super().__init__(objectives, constraints, mutation, crossover)
        self._bind(pool, loss, self._columns)
        self.size = None if size is None else check_count("size", size, most=len(pool))
        self.max_cost, self.space = max_cost, self._make_space()
        self._most = len(pool) if max_cost is None else affordable(pool, max_cost, size or 1)
        self._violation_unit = max_cost or 1.0
        usual_size = self.size or self._most // 2 + 1
        self._choose_lookahead(usual_size * pool.n_rows + 10 * len(pool), most=512)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        if self.size is not None or self.max_cost is None or not n:
            return self.space.sample(n, rng)
        sizes = rng.integers(1, self._most + 1, n)
        return np.vstack([subsets.sample(1, len(self.pool), rng, size) for size in sizes])

    def violation(self, genomes: Array) -> Array:
        """Count the members too many or too few, plus the cost above `max_cost`.

        Parameters
        ----------
        genomes : ndarray
            The genomes.

        Returns
        -------
        ndarray of shape (n,)
            0 where neither is wrong. `constraints` count on top of it.
        """
        amounts = self.space.violation(genomes)
        if self.max_cost is not None:
            amounts += excess(self.pool, self.space._check(genomes), self.max_cost)
        return amounts

    def _make_space(self) -> Subset:
        return Subset(len(self.pool), self.size)

    def _has_violation(self) -> bool:
        limited = self.size is not None or self.max_cost is not None
        return limited or replaces_violation(self, TreeSelection)

    def _weights(self, genomes: Array) -> Array:
        weights = genomes.view(np.uint8).astype(float)  # quicker than from booleans
        sizes = weights @ np.ones(weights.shape[1])
        if not sizes.all():
            raise ValueError("genomes must each keep at least one member")
        weights *= 1 / self.size if self.size and (sizes == self.size).all() else 1 / sizes[:, None]
        return weights
