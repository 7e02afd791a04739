"""Impurities: how mixed a node is, as a function of the positive class's share p."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_positive, look_up
from evoens._compiled import kernel
from evoens._types import Array

OfShare: TypeAlias = Callable[[float], float]
GINI, ENTROPY, BETA, H_M, POWER, OFF_CENTRED = range(6)


class _Entry(NamedTuple):
    summary: str
    code: int
    parameters: tuple[str, ...] = ()
    valid: Callable[..., bool] = lambda: True


IMPURITIES = {
    "gini": _Entry("2p(1-p); any number of classes", GINI),
    "entropy": _Entry("Shannon entropy in bits; any number of classes", ENTROPY),
    "beta": _Entry(
        "p^(a-1) (1-p)^(b-1), for a and b from 1 to 2",
        BETA,
        ("a", "b"),
        lambda a, b: 1 <= a <= 2 and 1 <= b <= 2,
    ),
    "h_m": _Entry("p(1-p) / ((1-2m)p + m^2), for 0 < m < 1", H_M, ("m",), lambda m: 0 < m < 1),
    "power": _Entry("p - p^a, for a > 1", POWER, ("a",), lambda a: a > 1),
    "off_centred": _Entry(
        "Entropy with its peak moved to p = m, for 0 < m < 1",
        OFF_CENTRED,
        ("m",),
        lambda m: 0 < m < 1,
    ),
}


@dataclass(frozen=True)
class Impurity:
    """A named impurity with its parameters, or any Python function of p. Call it to evaluate it.

    Parameters
    ----------
    function : str or callable, default="gini"
        A name in `IMPURITIES`, or a function of p, the positive class's share of a node.
    a, b : float, optional
        The exponents of "beta". "power" has only `a`.
    m : float, optional
        The share at which "h_m" and "off_centred" peak.
    positive_weight : float, default=1.0
        The class-weight transform: a tree splits as if each positive row counted this many times,
        while its leaves keep the raw class shares.

    Examples
    --------
    >>> from evoens.trees import Impurity
    >>> Impurity("power", a=3)([0, 0.5, 1]).tolist()
    [0.0, 0.375, 0.0]
    """

    function: str | OfShare = "gini"
    _: KW_ONLY
    a: float | None = None
    b: float | None = None
    m: float | None = None
    positive_weight: float = 1.0

    def __post_init__(self) -> None:
        check_positive("positive_weight", self.positive_weight, most=1e12)
        given = {name: value for name in "abm" if (value := getattr(self, name)) is not None}
        entry = self._entry
        if tuple(given) != entry.parameters or not entry.valid(**given):
            raise ValueError(f"impurity {self.function!r} is {entry.summary}; got {given}")

    def __call__(self, p: ArrayLike) -> Array:
        own = self.own_function
        formula = transformed if own is None else vars(transformed)["py_func"]  # not compiled
        return np.asarray(np.vectorize(lambda share: formula(float(share), *self.row, own))(p))

    @property
    def own_function(self) -> OfShare | None:
        """The Python function, or None for a named impurity."""
        return self.function if callable(self.function) else None

    @property
    def any_classes(self) -> bool:
        """Whether it applies to more than two classes."""
        return self.function in ("gini", "entropy") and self.positive_weight == 1

    @property
    def row(self) -> tuple[float, float, float, float]:
        """The code, two parameters and the class weight, as the kernels take them."""
        first, second = self.a or self.m or 0, self.b or 0
        return float(self._entry.code), float(first), float(second), float(self.positive_weight)

    @property
    def _entry(self) -> _Entry:
        if callable(self.function):
            return _Entry("a function of p alone", -1)
        return look_up("impurity", self.function, IMPURITIES)


ImpurityLike: TypeAlias = Impurity | str | OfShare


def check_impurity(impurity: ImpurityLike) -> Impurity:
    return impurity if isinstance(impurity, Impurity) else Impurity(impurity)


@kernel
def information(p: float) -> float:
    return -p * math.log2(p) if p > 0 else 0.0


@kernel
def transformed(
    p: float, code: float, a: float, b: float, weight: float, own: OfShare | None
) -> float:
    """(T_w f)(p) = (1 + (w - 1) p) f(w p / (1 + (w - 1) p)), which is f(p) for w = 1."""
    scale = 1 + (weight - 1) * p
    p = min(1.0, max(0.0, weight * p / scale))
    if own is not None:
        return scale * own(p)
    if code == GINI:
        return scale * 2 * p * (1 - p)
    if code == BETA:
        return float(scale * p ** (a - 1) * (1 - p) ** (b - 1))
    if code == H_M:
        return scale * p * (1 - p) / ((1 - 2 * a) * p + a * a)
    if code == POWER:
        return float(scale * (p - p**a))
    if code == OFF_CENTRED:
        p = p / (2 * a) if p <= a else (p + 1 - 2 * a) / (2 * (1 - a))
    return scale * (information(p) + information(1 - p))
