"""Numbers and names as they appear in sentences and tables."""

from collections.abc import Iterable

import numpy as np


def number(value: float) -> str:
    if np.isnan(value):
        return ""
    if 1e3 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 10 else f"{value:#.4g}".rstrip(".")


def numbers_like(values: Iterable[float], typical: float) -> list[str]:
    """With the decimals that suit `typical`, so that a difference lines up with its scores."""
    magnitude = int(np.floor(np.log10(abs(typical)))) if typical else 0
    decimals = 4 if -2 <= magnitude <= 0 else max(3 - magnitude, 0)
    form = f"z,.{decimals}f" if -4 <= magnitude < 6 else "z.3e"
    return ["" if np.isnan(value) else format(value, form) for value in values]


def whole(value: float) -> str:
    return "" if np.isnan(value) else f"{value:,.0f}"


def rough(value: float) -> str:
    """To two significant figures, or as a whole number."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def p_value(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4) -> str:
    names = [f"'{name}'" for name in names]
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
