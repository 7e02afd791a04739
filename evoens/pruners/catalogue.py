"""The named methods."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

from evoens._checks import look_up
from evoens._types import Task
from evoens.pruners import elimination, ordered, paired, quadratic, searches


@dataclass(frozen=True)
class Method:
    """`function(pool, size, rng)` gives weights; with a `path`, `function(pool, rng)` yields them.

    Its keyword-only parameters are its options, but for `loss` and `max_cost`, which `prune` fills.
    """

    summary: str
    function: Callable[..., Any]
    path: Literal["up", "down"] | None = None  # from one member, or from all
    regression: bool = False
    needs_size: bool = True

    @property
    def tasks(self) -> tuple[Task, ...]:
        return ("classification", "regression") if self.regression else ("classification",)

    @cached_property
    def keywords(self) -> list[str]:
        parameters = inspect.signature(self.function).parameters.values()
        return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(name for name in self.keywords if name not in ("loss", "max_cost"))


METHODS = {
    "first": Method("The first members (early stopping)", ordered.first, "up", True),
    "random": Method("Members drawn at random", ordered.random, "up", True),
    "greedy": Method("Forward selection with replacement, by any loss", ordered.greedy, "up", True),
    "reduce_error": Method("Forward selection by 0-1 error", ordered.reduce_error, "up"),
    "backfitting": Method("reduce_error, revisiting earlier picks", ordered.backfitting, "up"),
    "complementariness": Method(
        "Add the member most often right where the vote is wrong", ordered.complementariness, "up"
    ),
    "margin_distance": Method(
        "Add the member that brings the margins nearest a target", ordered.margin_distance, "up"
    ),
    "fes": Method("Drop the member that helps least on close votes", ordered.fes, "down"),
    "kl_divergence": Method(
        "Add the member with the most different AdaBoost row weights", ordered.kl_divergence, "up"
    ),
    "kappa": Method("Pairs in ascending kappa", paired.kappa, "up"),
    "kappa_hull": Method(
        "All pairs on the hull of the kappa-error diagram", paired.kappa_hull, needs_size=False
    ),
    "adp": Method("Pairs in ascending Q while accuracy rises", paired.adp, "up", needs_size=False),
    "qp": Method(
        "Quadratic programme: far from each other, near the truth",
        quadratic.qp,
        "up",
        needs_size=False,
    ),
    "bfgs_weights": Method(
        "Keep all members, weighted for ambiguity by BFGS", searches.bfgs_weights, None, True, False
    ),
    "evolve_trees": Method("(1+1) on ambiguity, then error", searches.evolve_trees, None, True),
    "nsga2": Method(
        "The lowest error on NSGA-II's error-ambiguity front", searches.nsga2, None, True
    ),
    "pareto_size": Method(
        "The lowest error within size on the error-size front",
        searches.pareto_size,
        None,
        True,
        False,
    ),
    **{
        f"backward:{name}": Method(
            f"From the whole pool, {rule.summary}",
            partial(elimination.backward, rule),
            "down",
            rule.regression,
        )
        for name, rule in elimination.RULES.items()
    },
    **{
        f"oioo:{name}": Method(
            f"One in, one out: {rule.summary}",
            partial(elimination.one_in_one_out, rule),
            None,
            rule.regression,
        )
        for name, rule in elimination.RULES.items()
    },
}


def check_method(name: str, task: Task, options: Iterable[str] = ()) -> Method:
    """The named method, if it applies to the task and takes these options."""
    method = look_up("method", name, METHODS)
    if task not in method.tasks:
        raise ValueError(
            f"method {name!r} works on predicted classes, so it does not apply to a regression pool"
        )
    for option in options:
        if option not in method.options:
            valid = ", ".join(method.options) or "none"
            raise TypeError(f"method {name!r} has no option {option!r}; its options: {valid}")
    return method
