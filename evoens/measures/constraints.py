"""Constraints: limits on anything that could be an objective."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.measures.objectives import Objective, ObjectiveLike, check_objective, is_named


@dataclass(frozen=True)
class Constraint:
    """A limit that a genome must keep to be feasible.

    In a search, each constraint's violation counts as a share of its limit, so that units do not
    matter. Where the limit is 0, it counts as it is.

    Parameters
    ----------
    function : str, Metric, Objective or callable
        What is limited: a name in `OBJECTIVES`, a metric, or a function of a `Candidate`. A
        problem that computes the value itself may give any name.
    at_least, at_most : float, optional
        The lowest and the highest value allowed; give one or both.
    name : str, optional
        What messages and results call it; by default the function's name.

    Examples
    --------
    >>> from evoens import Constraint
    >>> Constraint("recall", at_least=0.75).violation([0.5, 0.75, 1.0])
    array([0.25, 0.  , 0.  ])
    """

    function: ObjectiveLike
    at_least: float | None = None
    at_most: float | None = None
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.objective.name)
        if self.at_least is None and self.at_most is None:
            raise ValueError(f"constraint {self.name!r} needs at_least= or at_most=")
        for argument, limit in ("at_least", self.at_least), ("at_most", self.at_most):
            if limit is not None and not isinstance(limit, Real):
                raise TypeError(f"{argument} must be a number, got {limit!r}")
            if limit != limit:
                raise ValueError(f"{argument} must be a number, got NaN")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError(f"at_least ({self.at_least}) is above at_most ({self.at_most})")

    @property
    def objective(self) -> Objective:
        """The limited value, as an `Objective`."""
        if isinstance(self.function, str) and not is_named(self.function):
            return Objective(name=self.function)
        objective = check_objective(self.function)
        is_function = objective.function is not None
        return replace(objective, name=self.name) if is_function and self.name else objective

    def violation(self, values: ArrayLike) -> Array:
        """Measure how far values lie outside the limits.

        Parameters
        ----------
        values : array
            Values of the limited function.

        Returns
        -------
        ndarray
            The distance beyond a limit; 0 within the limits, or beyond them only by rounding.
        """
        values = np.asarray(values, dtype=float)
        lowest = -np.inf if self.at_least is None else self.at_least
        highest = np.inf if self.at_most is None else self.at_most
        beyond = np.maximum(lowest - values, values - highest)
        return np.where(beyond <= ROUNDING * np.abs(values), 0.0, beyond)


Constraints: TypeAlias = Constraint | Iterable[Constraint] | None


def check_constraints(constraints: Constraints) -> tuple[Constraint, ...]:
    if constraints is None:
        return ()
    several = isinstance(constraints, Iterable) and not isinstance(constraints, str)
    checked = tuple(constraints) if several else (constraints,)  # type: ignore[arg-type]
    for constraint in checked:
        if not isinstance(constraint, Constraint):
            raise TypeError(
                'constraints must be like Constraint("recall", at_least=0.8), '
                f"got {constraint!r:.60}"
            )
    return checked  # type: ignore[return-value]
