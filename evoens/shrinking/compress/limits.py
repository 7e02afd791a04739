"""The limits on a compressed model's leaves and bytes."""

from dataclasses import dataclass

from evoens._checks import check_count, check_name
from evoens.models.export.formats import EMBEDDED, FORMATS, count_bytes
from evoens.shrinking.compress.small_model import SmallModel

_DEFAULT_LEAVES = 256
_DEFAULT_LEAVES_PER_CLASS = 16  # each class has trees of its own
MOST_LEAVES = 2048  # that max_bytes or a tolerance leads to, unless max_leaves allows more
_MOST_DEVICE_LEAVES = 4096  # the same for a device, where they take about 10 kB
_LEAVES_LIMIT = 100_000  # the time grows with the square of the leaves
_DEFAULT_FORMAT = "onnx"


def default_leaves(n_classes: int) -> int:
    return max(_DEFAULT_LEAVES, _DEFAULT_LEAVES_PER_CLASS * n_classes)


@dataclass(frozen=True)
class SizeLimits:
    """The limits on a small model, any of which may be None."""

    max_leaves: int | None
    max_bytes: int | None
    format: str | None

    def __post_init__(self) -> None:
        if self.max_leaves is not None:
            check_count("max_leaves", self.max_leaves, most=_LEAVES_LIMIT)
        if self.max_bytes is not None:
            check_count("max_bytes", self.max_bytes)
        if self.format is not None:
            check_name("format", self.format, FORMATS)

    @property
    def for_file(self) -> bool:
        return self.format is not None or self.max_bytes is not None

    @property
    def for_device(self) -> bool:
        return self.format == EMBEDDED

    @property
    def counted_format(self) -> str:
        return self.format or _DEFAULT_FORMAT

    def most_leaves(self, n_classes: int, tolerance: float | None = None) -> int:
        usual = default_leaves(n_classes)
        unlimited = self.max_bytes is None and tolerance is None
        most = _MOST_DEVICE_LEAVES if self.for_device else MOST_LEAVES
        return int(self.max_leaves or (usual if unlimited else max(most, 2 * usual)))

    def count_bytes(self, small: SmallModel) -> int | None:
        """The model's file or flash; None if it can have no file, and none was asked for."""
        try:
            return count_bytes(small.exportable(self.counted_format), self.counted_format)
        except (ValueError, ImportError):
            if self.for_file:
                raise
            return None
