"""The search for splits where the model is for a microcontroller, and its size is flash.

A split's gain is divided by its bytes, which are fewer if its test is already in use. After each
size the model is packed and the prices are set from that table, so the table is counted exactly.
The last size, which fills `max_bytes`, gets more generations, in which freed bytes become leaves.
"""

from collections.abc import Callable, Mapping

import numpy as np

from evoens._types import Array
from evoens._warning import warn
from evoens.models.embedded.packing import (
    MAX_LEAVES,
    NODE_BYTES,
    SET_CODE,
    Packing,
    narrow_threshold_bits,
)
from evoens.models.embedded.rounding import round_leaves, round_thresholds, rounding_error
from evoens.models.embedded.scales import Scale, choose_scales, merged_share
from evoens.models.table_model import TableModel
from evoens.shrinking.compress.column_coding import NumberColumn
from evoens.shrinking.compress.reading import Reading
from evoens.shrinking.compress.split_search import SplitSearch
from evoens.shrinking.compress.table_coding import names_of
from evoens.trees.sums.teaching import Columns, ask

_HARMFUL_MERGING = 0.1  # of the rows' weight, in one integer
# Noise always hurts on new rows, where further leaves gain less than the search believes.
_WARINESS_OF_NOISE = 10
_TIME_PRICE = 0.2


def scale_columns(reading: Reading, columns: Columns) -> tuple[dict[int, Scale], Columns]:
    """The scale of each column of numbers, and the columns with only the cuts that those allow."""
    coding, weights = reading.coding, _row_importances(ask(reading.ask, reading.coding.matrix))
    places = {i: c for i, c in enumerate(coding.columns) if isinstance(c, NumberColumn)}
    numbers = {coding.read[place]: column.raw_numbers for place, column in places.items()}
    usable = {coding.read[place]: place for place in columns.usable or () if place in places}
    scales = choose_scales(numbers, weights, usable, narrow_threshold_bits(coding.table.shape[1]))
    names = names_of(coding.table)
    for column in usable:
        if merged_share(numbers[column], weights, scales[column]) > _HARMFUL_MERGING:
            warn(
                f"Column {names[column] if names else column!r} spans more than 16 bits can tell "
                "apart, so many of its values are merged. Its logarithm may serve better."
            )
    cuts = {place: places[place].cuts(scales[column]) for column, place in usable.items()}
    return scales, columns._replace(cuts=cuts)


def _row_importances(prediction: Array) -> Array:
    """Half is shared evenly, and half by how unusual a row is, as in a rare class or a tail."""
    deviations = np.abs(prediction - prediction.mean(axis=0))
    distances = deviations.reshape(len(prediction), -1).sum(axis=1)
    return np.asarray(1 + distances / (distances.mean() or 1))


class DeviceSearch:
    """Rounds each model of a `search`, and tells the search what its parts cost in flash.

    `unrounded` takes the search to a number of leaves, and gives its model for the user's table.
    """

    def __init__(
        self,
        search: SplitSearch,
        unrounded: Callable[[int], TableModel],
        scales: Mapping[int, Scale],
        max_bytes: int | None,
    ) -> None:
        self._search, self._unrounded, self._scales = search, unrounded, scales
        self._max_bytes, self._node_bytes = max_bytes, NODE_BYTES[0]

    def resize(self, max_leaves: int) -> TableModel:
        """A rounded model within both limits, or one with no tree if there is none."""
        excess = 0
        while True:
            packing = Packing(self._round(self._unrounded(max_leaves)))
            fits = self._max_bytes is None or packing.flash <= self._max_bytes
            self._set_prices(packing, 0 if fits else excess)
            if fits or not packing.model.trees.n_trees:
                return packing.model
            # A field has widened. Should that happen again, the search aims ever lower.
            excess = 2 * excess + 2

    def _round(self, model: TableModel) -> TableModel:
        """Values are narrow until a byte more for each split gains more than leaves would."""
        model = round_thresholds(model, self._scales)
        rounded = round_leaves(model, self._node_bytes)
        if self._node_bytes == NODE_BYTES[0]:
            price = self._search.price_of_noise(rounding_error(model.trees, rounded.trees))
            n_splits = model.trees.n_leaves - model.trees.n_trees
            if _WARINESS_OF_NOISE * price > n_splits:
                self._node_bytes = NODE_BYTES[1]
                rounded = round_leaves(model, self._node_bytes)
        return rounded

    def _set_prices(self, packing: Packing, margin: int) -> None:
        """Set those of this packing, so that the search's bill for it is its flash."""
        search = self._search
        search.prices = search.prices._replace(
            split=self._node_bytes,
            fork=1,
            cut=packing.cut_bytes,
            set=packing.set_bytes,
            first_set=SET_CODE,
            most=self._max_bytes,
            most_tree_leaves=MAX_LEAVES,
            time=_TIME_PRICE,
        )
        unbilled = packing.flash + margin - search.bill().total
        search.prices = search.prices._replace(fixed=search.prices.fixed + unbilled)
