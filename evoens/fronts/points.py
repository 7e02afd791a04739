"""Reads fronts, whether `Result` objects or arrays, as points of which lower is better."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_name
from evoens._types import Array
from evoens.pool import Pool
from evoens.problems import Problem
from evoens.problems.checked import CheckedProblem
from evoens.strategies import Result

FrontLike: TypeAlias = Result | ArrayLike
Directions: TypeAlias = Sequence[str] | Mapping[str, str] | None


class ObjectiveSpace(NamedTuple):
    """The objectives that some fronts share."""

    names: tuple[str, ...]
    signs: Array  # 1 for an objective that is minimised, -1 for one that is maximised

    @classmethod
    def of(cls, fronts: Iterable[FrontLike], directions: Directions) -> "ObjectiveSpace":
        """As `directions` says, else as the first `Result` does, else all minimised."""
        fronts = list(fronts)
        result = next((front for front in fronts if isinstance(front, Result)), None)
        if isinstance(directions, Mapping):
            names, wanted = list(directions), list(directions.values())
        elif result is not None:
            names = [objective.name for objective in result.objectives]
            wanted = list(directions or [objective.direction for objective in result.objectives])
        else:
            tables = [np.asarray(front) for front in fronts]
            widths = [table.shape[1] for table in tables if table.ndim == 2]
            if not widths and not directions:
                raise ValueError("a front must be a Result, or have shape (points, objectives)")
            wanted = list(directions or ["min"] * widths[0])
            names = [f"objective {number}" for number in range(1, len(wanted) + 1)]
        for direction in wanted:
            check_name("direction", direction, ("min", "max"))
        if len(wanted) != len(names) or not names:
            raise ValueError(f"directions must have one entry for each of {names}, got {wanted}")
        return cls(tuple(names), np.where(np.array(wanted) == "min", 1.0, -1.0))

    def costs(self, front: FrontLike) -> Array:
        """A front's values in this order of objectives, negated where they are maximised."""
        if isinstance(front, Result):
            values = front.values[:, self.columns_in(front.objectives)]
        else:
            values = np.asarray(front, dtype=float)
        if not values.size:
            return np.empty((0, len(self.names)))
        if values.shape[1:] != (len(self.names),):
            raise ValueError(
                f"a front must have shape (points, {len(self.names)}), got {values.shape}"
            )
        if not np.isfinite(values).all():
            raise ValueError("a front holds NaN or infinity")
        costs: Array = values * self.signs
        return costs

    def test_values(self, front: FrontLike, values: FrontLike) -> Array:
        """A front's values on other rows, from that front's order of objectives into this one."""
        if isinstance(values, Result):
            raise TypeError(
                "test values must match the front row for row, and a Result is sorted; "
                "pass the test problem, or score_front(result, problem)"
            )
        table = np.atleast_1d(np.asarray(values, dtype=float))
        if isinstance(front, Result) and table.shape[1:] == (len(self.names),):
            return table[:, self.columns_in(front.objectives)]
        return table

    def columns_in(self, objectives: Sequence[Any]) -> list[int]:
        """Where each of these objectives stands among `objectives`, which must be the same set."""
        ours = [
            (name, "min" if sign > 0 else "max")
            for name, sign in zip(self.names, self.signs, strict=True)
        ]
        theirs = [(objective.name, objective.direction) for objective in objectives]
        if sorted(ours) != sorted(theirs):
            raise ValueError(
                f"only fronts of the same objectives can be compared, got {ours} and {theirs}"
            )
        return list(range(len(ours))) if ours == theirs else [theirs.index(own) for own in ours]

    def in_order(self, argument: str, given: Any) -> list[Any]:
        """An entry for each objective, from a sequence or by name; None where a name is absent."""
        if given is None:
            return [None] * len(self.names)
        if isinstance(given, Mapping):
            for name in given:
                check_name(f"objective in {argument}", name, self.names)
            return [given.get(name) for name in self.names]
        if not isinstance(given, Sequence | np.ndarray) or len(given) != len(self.names):
            raise ValueError(
                f"{argument} must have an entry for each of {', '.join(self.names)}, got {given!r}"
            )
        return list(given)


def label_fronts(fronts: Any) -> dict[Any, FrontLike]:
    """The fronts by their labels, which are positions unless a mapping gives others."""
    if isinstance(fronts, Result) or (isinstance(fronts, np.ndarray) and fronts.ndim == 2):
        return {0: fronts}
    labelled = dict(fronts) if isinstance(fronts, Mapping) else dict(enumerate(fronts))
    if not labelled:
        raise ValueError("there must be at least one front")
    return labelled


def selection_basis(front: FrontLike) -> Hashable:
    """The targets and loss that a `Result` was selected on, or None if they are not known."""
    problem: Any = front._problem if isinstance(front, Result) else None
    if not isinstance(pool := getattr(problem, "pool", None), Pool) or pool.y is None:
        return None
    return pool.targets.tobytes(), problem._pruning_settings().get("loss")


def score_front(result: Result, problem: Problem) -> Array:
    """Score each point of a front again in another problem, such as the same one on test rows.

    Unlike `Result.rescore` this keeps the order, so row i belongs to ``result.genomes[i]``.
    No point is dropped, even if it is dominated or breaks a constraint on the other rows.

    Parameters
    ----------
    result : Result
        What a search found.
    problem : Problem
        A problem with the same kind of genome.

    Returns
    -------
    ndarray of shape (points, objectives)
        The values of `problem`'s objectives, each in its own sign.

    Examples
    --------
    >>> import numpy as np
    >>> from evoens import NSGA2, Pool, search
    >>> from evoens.fronts import score_front
    >>> from evoens.problems import TreeSelection
    >>> predictions = np.random.default_rng(0).normal(size=(2, 6, 30))
    >>> selection, test = (Pool(p, np.zeros(30), task="regression") for p in predictions)
    >>> result = search(TreeSelection(selection, 3), NSGA2(10), 100, random_state=0)
    >>> score_front(result, TreeSelection(test, 3)).shape == result.values.shape
    True
    """
    if not isinstance(result, Result):
        raise TypeError(f"result must be a Result, got {type(result).__name__}")
    checked = CheckedProblem(problem)
    if not len(result.genomes):
        return np.empty((0, len(checked.objectives)))
    return checked.evaluate(result.genomes)
