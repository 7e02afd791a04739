"""The search for splits, set up for one large model and a user's table."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from evoens._types import Array, Table
from evoens.models.embedded.scales import Scale
from evoens.models.families import Family, LogLink
from evoens.models.foreign.large_model import LargeModel
from evoens.models.table_model import TableModel
from evoens.rows import Rows
from evoens.shrinking.compress.absences import settle_absences
from evoens.shrinking.compress.device_search import DeviceSearch, scale_columns
from evoens.shrinking.compress.guarantees import describe_columns, drop_needless_precision
from evoens.shrinking.compress.label_forest import better_teacher
from evoens.shrinking.compress.limits import SizeLimits
from evoens.shrinking.compress.probing import Absence, Prober
from evoens.shrinking.compress.reading import Reading, choose_reading
from evoens.shrinking.compress.search_rows import CompressionRows
from evoens.shrinking.compress.small_model import SmallModel
from evoens.shrinking.compress.split_search import SplitSearch
from evoens.shrinking.request import Request
from evoens.shrinking.teaching import MAX_SOURCE_ROWS, Sources, choose_sources
from evoens.trees.sums.teaching import Columns, Teacher
from evoens.trees.synthetic import HALFWAY, SHORT_STEPS

_MAX_REAL_CELLS = 2**25
_MOST_READ_COLUMNS = 1000  # as far as the count of rows goes


class TableSearch:
    """One search, taken to each size as it is asked for. Rows of no weight are not used.

    `directions` are the user's monotone constraints by column. Of the `limits`, the search keeps
    the format, and for a device the flash.
    """

    def __init__(
        self,
        large: LargeModel,
        rows: Rows,
        request: Request,
        directions: Mapping[int, int],
        limits: SizeLimits,
        seed: int,
    ) -> None:
        rng, copies = np.random.default_rng(seed), not request.use_labels
        labels = None if copies else large.encode(rows.targets)
        X, kept, used, weights = _choose_sources(large, rows, labels, request.unlabelled, rng)
        constrained = [column for column, direction in directions.items() if direction]
        reading = choose_reading(large, X, used, limits.for_file, constrained)
        columns, absences = _study_columns(large, reading, directions, copies, rng)
        scales: dict[int, Scale] = {}
        if limits.for_device:
            scales, columns = scale_columns(reading, columns)
        matrix = reading.coding.matrix
        self._needs_finite = _refuses_gaps(large, reading) and bool(np.isfinite(matrix).all())
        matrix = reading.coding.with_stand_ins(matrix)

        teacher: Teacher = partial(reading.ask, vary=True)
        if labels is not None and request.model_given:
            n = len(kept)
            teacher = better_teacher(teacher, matrix[:n], labels[kept], weights[:n], rng)
        teacher, family = _with_family(teacher, large.family, labels)
        copies_decisions = copies and family.classifies
        steps = HALFWAY if copies_decisions else SHORT_STEPS
        source = CompressionRows(matrix, weights, teacher, columns, rng, family, absences, steps)
        # A device would need floats to undo a logarithm.
        if family == Family() and (labels is None or labels.min() >= 0) and not limits.for_device:
            source.try_log_link(rng)
        if labels is not None:
            source.use_labels(labels[kept], None if rows.groups is None else rows.groups[kept], rng)

        self._search = SplitSearch(source, rng, large.threshold if copies_decisions else None)
        self._reading, self._usable, self._classes = reading, columns.usable or (), large.classes
        # Labels recalibrate the probabilities, and so change what a tuned threshold means.
        self._threshold = large.threshold if copies else 0.5
        self._device = None
        if limits.for_device:
            self._device = DeviceSearch(self._search, self._resize, scales, limits.max_bytes)

    @property
    def last_gain(self) -> float:
        return self._search.last_gain

    @property
    def is_full(self) -> bool:
        """Whether the last model left no flash for another leaf."""
        return self._search.bill().is_full

    def grow(self, max_leaves: int) -> SmallModel:
        model = self._device.resize(max_leaves) if self._device else self._resize(max_leaves)
        reading = self._reading
        return SmallModel(model, reading.preprocessing, reading.obstacle, self._needs_finite)

    def _resize(self, max_leaves: int) -> TableModel:
        model = self._reading.coding.fold(self._search.resize(max_leaves), self._usable)
        return replace(model, classes=self._classes, threshold=self._threshold)


def _study_columns(
    large: LargeModel,
    reading: Reading,
    directions: Mapping[int, int],
    copies: bool,
    rng: np.random.Generator,
) -> tuple[Columns, list[Absence]]:
    """Ask the large model what it does with each column."""
    if copies:
        drop_needless_precision(reading)
    known = [column.known for column in reading.coding.columns]
    prober = Prober(reading.coding.matrix, known, reading.ask, rng)
    given = directions if reading.preprocessing is None else {}
    columns = describe_columns(large, reading, prober, given, copies, rng)
    return columns, settle_absences(reading, prober, columns, teach=copies)


def _choose_sources(
    large: LargeModel,
    rows: Rows,
    labels: Array | None,
    unlabelled: Table | None,
    rng: np.random.Generator,
) -> Sources:
    """Fewer rows of a wide table. Without labels, the model's decisions tell the rare classes."""
    n_columns = rows.X.shape[1] if len(rows.X.shape) == 2 else _MOST_READ_COLUMNS
    most = min(MAX_SOURCE_ROWS, _MAX_REAL_CELLS // min(n_columns, _MOST_READ_COLUMNS))
    classes = None
    if large.classes is not None and np.count_nonzero(rows.weights) > most:
        classes = large.predict(rows.X).argmax(axis=1) if labels is None else labels
    return choose_sources(rows.X, rows.weights, unlabelled, rng, most, classes)


def _with_family(teacher: Teacher, family: Family, labels: Array | None) -> tuple[Teacher, Family]:
    """A teacher and a family that suit each other. Negative labels rule a log link out."""
    if not isinstance(family, LogLink):
        return teacher, family
    if labels is not None and labels.min() < 0:
        return teacher, Family()
    if labels is not None and labels.min() == 0:
        family = family.allowing_zeros()
    return lambda rows: teacher(rows).clip(min=0), family  # log(1 + y) lets a model dip below 0


def _refuses_gaps(large: LargeModel, reading: Reading) -> bool:
    """Whether a model says that it takes no NaN. One that holds others often says so wrongly."""
    final = large.final
    if large.preprocessing is not None or reading.coding.categories:
        return False
    if not isinstance(final, BaseEstimator) or get_tags(final).input_tags.allow_nan:
        return False
    return not any(hasattr(part, "fit") for part in final.get_params().values())
