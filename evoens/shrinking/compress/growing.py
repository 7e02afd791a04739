"""The walk up the sizes of a compressed model, within its limits."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evoens._options import option
from evoens.models.export.formats import bytes_of
from evoens.shrinking.compress.limits import MOST_LEAVES, SizeLimits
from evoens.shrinking.compress.small_model import SmallModel
from evoens.shrinking.compress.table_search import TableSearch

_LEAST_GAIN = 0.001  # of all that the trees explain, for which to go on beyond MOST_LEAVES
_LEAST_USED = 1 / 8  # of the leaves that a model was allowed, for more to be of any use
_ATTEMPTS = 4  # to fill the bytes that are left


class Grown(NamedTuple):
    """A model, the leaves that it was allowed, and the bytes of its file or flash."""

    small: SmallModel
    max_leaves: int
    n_bytes: int | None


def grow_within(limits: SizeLimits, search: TableSearch, sizes: Iterable[int]) -> Iterator[Grown]:
    """A model of each size, until one has gained nothing or `max_bytes` is all but filled."""

    def grow(max_leaves: int) -> Grown:
        small = search.grow(max_leaves)
        return Grown(small, max_leaves, limits.count_bytes(small))

    def is_allowed(grown: Grown) -> bool:
        return limits.max_bytes is None or (grown.n_bytes or 0) <= limits.max_bytes

    allowed = too_large = None
    for size in sizes:
        grown = grow(size)
        if not is_allowed(grown):
            too_large = grown
            break
        allowed = grown
        yield grown
        is_spent = size >= MOST_LEAVES and search.last_gain < _LEAST_GAIN
        if is_spent or search.is_full or grown.small.n_leaves < _LEAST_USED * size:
            break
    if too_large is None:
        return
    if allowed is None:
        raise ValueError(
            f"{option('max_bytes', limits.max_bytes)} cannot be met: the smallest model takes "
            f"{too_large.n_bytes} bytes of {bytes_of(limits.counted_format)}"
        )
    for _ in range(_ATTEMPTS):
        size = _interpolate(allowed, too_large, limits.max_bytes or 0)
        if size <= allowed.max_leaves:
            break
        if is_allowed(grown := grow(size)):
            allowed = grown
            yield grown
        else:
            too_large = grown


def _interpolate(allowed: Grown, too_large: Grown, max_bytes: int) -> int:
    """The leaves at which a line between two models reaches `max_bytes`."""
    low, high = allowed.n_bytes or 0, too_large.n_bytes or 0
    more_leaves = too_large.max_leaves - allowed.max_leaves
    return allowed.max_leaves + more_leaves * (max_bytes - low) // (high - low)
