"""A rounded model as the table of bytes that the interpreter reads, and the flash that both take.

The table has three parts, all little-endian.

* *Cuts*: a column and a threshold, which a number passes if it is at most that. Those that a
  missing value passes come first.
* *Sets*: a column and a bit for each category that passes, with a last bit for a missing one.
* *Trees*: for each output its starting score (if there are several), then each tree as a byte that
  gives its length and its splits in preorder, and last a zero.

A split holds two bits that say which of its children are splits too, the number of its cut or set,
and a value. If both are, it is a *fork*, and a further byte leads to the second. Leaves are not
stored: the value is what passing the test adds, if no later test of that tree is passed.

A split takes 2 bytes, or 3 with a wide value. A cut takes 2 if its column and threshold fit 16 bits
together, otherwise 3, and 4 with more than 256 columns. Any number of splits can share a test.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evoens._types import Array
from evoens.models.embedded.inputs import category_integers
from evoens.models.embedded.scales import Scale
from evoens.models.export.common import left_codes
from evoens.models.table_model import TableModel
from evoens.models.tree_sum import LEAF, TreeSum

NODE_BYTES = 2, 3  # of a split with a narrow value, and with a wide one
MAX_LEAVES = 64  # of a tree, so that its length fits a byte

_SHAPE_BITS = 2
_LEAST_TEST_BITS = 6  # so that a value starts at a byte, which is quicker on AVR
_MOST_TEST_BITS = 14

# The most flash that the interpreter and a call of it take under gcc's -Os, on a Cortex-M0 or an
# ATmega328: the walk of the trees, and what each feature of a model adds to it.
_WALK_CODE, _CLASSES_CODE, _VALUE_CODE, _MANY_TESTS_CODE, SET_CODE = 232, 62, 9, 11, 120


class Cut(NamedTuple):
    """A test of a number. The order of the fields is that of the table."""

    gap_fails: bool
    column: int
    threshold: int


class Set(NamedTuple):
    """A test of a category."""

    column: int
    integers: tuple[int, ...]
    gap_passes: bool


@dataclass(frozen=True)
class Packing:
    """The tests of a rounded model, the widths of the table's fields, and the table."""

    model: TableModel

    @cached_property
    def test_of(self) -> dict[int, Cut | Set]:
        """The test of each node that splits."""
        model, trees, integers = self.model, self.model.trees, category_integers(self.model)
        tests: dict[int, Cut | Set] = {}
        for node in np.flatnonzero(trees.feature != LEAF).tolist():
            column, gap_passes = int(trees.feature[node]), bool(trees.missing_left[node])
            if node in trees.categories:
                passing = {integers[column][code] for code in left_codes(model, node)}
                tests[node] = Set(column, tuple(sorted(passing)), gap_passes)
            else:
                threshold = Scale(*model.scales[column]).integer_below(trees.threshold[node])
                tests[node] = Cut(not gap_passes, column, int(threshold))
        return tests

    @cached_property
    def cuts(self) -> list[Cut]:
        return sorted({test for test in self.test_of.values() if isinstance(test, Cut)})

    @cached_property
    def sets(self) -> list[Set]:
        return sorted({test for test in self.test_of.values() if isinstance(test, Set)})

    @property
    def columns(self) -> list[int]:
        """Those that some test reads."""
        return sorted({test.column for test in self.test_of.values()})

    @property
    def n_passed_by_gaps(self) -> int:
        return sum(not cut.gap_fails for cut in self.cuts)

    @cached_property
    def column_bytes(self) -> int:
        return 1 if self.model.trees.n_features <= 256 else 2

    @cached_property
    def lowest_threshold(self) -> int:
        """What a threshold of fewer than 16 bits counts from."""
        return min([0, *(cut.threshold for cut in self.cuts)])

    @cached_property
    def threshold_bits(self) -> int:
        """Fewer than 16 if the column fits beside the threshold in two bytes."""
        narrow = narrow_threshold_bits(self.model.trees.n_features)
        highest = max((cut.threshold for cut in self.cuts), default=0)
        return narrow if narrow and highest - self.lowest_threshold < 2**narrow else 16

    @property
    def cut_bytes(self) -> int:
        return 2 if self.threshold_bits < 16 else 2 + self.column_bytes

    @cached_property
    def n_categories(self) -> int:
        """The bits of a set, before that of a missing category."""
        return 1 + max((integer for test in self.sets for integer in test.integers), default=0)

    @property
    def set_bytes(self) -> int:
        return self.column_bytes + self.n_categories // 8 + 1

    @cached_property
    def test_bits(self) -> int:
        n_tests = len(self.cuts) + len(self.sets)
        if n_tests > 2**_MOST_TEST_BITS:
            raise ValueError(
                f'the format "embedded" holds {2**_MOST_TEST_BITS:,} different tests, and this '
                f"model has {n_tests:,}; allow fewer leaves"
            )
        return max(_LEAST_TEST_BITS, (n_tests - 1).bit_length())

    def value_bits(self, node_bytes: int) -> int:
        """What a split of this many bytes leaves for its value."""
        return min(8 * node_bytes - _SHAPE_BITS - self.test_bits, 15)

    @cached_property
    def starts(self) -> Array:
        """Each output's score if no test is passed, in steps."""
        trees = self.model.trees
        sums = np.bincount(trees.outputs, _if_all_fail(trees)[trees.roots], len(trees.bias))
        return np.rint((trees.bias + sums) / self.model.step).astype(np.int64)

    @cached_property
    def values(self) -> Array:
        """What passing each node's test adds, in steps."""
        return np.rint(additions(self.model.trees) / self.model.step).astype(np.int64)

    @cached_property
    def lowest_value(self) -> int:
        """What a value's field counts from."""
        return int(self.values.min(initial=0))

    @cached_property
    def node_bytes(self) -> int:
        needed = int(self.values.max(initial=0) - self.lowest_value).bit_length()
        return next(width for width in NODE_BYTES if needed <= self.value_bits(width))

    @cached_property
    def table(self) -> bytes:
        trees, starts = self.model.trees, self.starts.tolist()
        parts = [*map(self._cut_record, self.cuts), *map(self._set_record, self.sets)]
        for output, start in enumerate(starts):
            if len(starts) > 1:
                parts.append(start.to_bytes(2, "little", signed=True))
            for root in trees.roots[trees.outputs == output].tolist():
                if splits := self._subtree(root):
                    parts += [bytes([len(splits)]), splits]
            parts.append(b"\0")
        return b"".join(parts)

    @property
    def flash(self) -> int:
        """The most bytes that the table, the interpreter and a call for the label take."""
        features = [
            (_CLASSES_CODE, len(self.model.trees.bias) > 1),
            (_VALUE_CODE, self.model.classes is None),
            (_MANY_TESTS_CODE, self.test_bits > _LEAST_TEST_BITS),
            (SET_CODE, bool(self.sets)),
        ]
        return len(self.table) + _WALK_CODE + sum(size for size, is_used in features if is_used)

    def _cut_record(self, cut: Cut) -> bytes:
        origin = self.lowest_threshold if self.threshold_bits < 16 else 0
        fields = cut.column << self.threshold_bits | (cut.threshold - origin) % 2**16
        return fields.to_bytes(self.cut_bytes, "little")

    def _set_record(self, test: Set) -> bytes:
        bits = sum(1 << integer for integer in test.integers) | test.gap_passes << self.n_categories
        return (bits << 8 * self.column_bytes | test.column).to_bytes(self.set_bytes, "little")

    def _subtree(self, node: int) -> bytes:
        """The records of a node and of those under it."""
        if node not in self.test_of:
            return b""
        trees, width = self.model.trees, self.node_bytes
        passed, failed = (self._subtree(int(side[node])) for side in (trees.left, trees.right))
        shape = bool(passed) | bool(failed) << 1
        value = int(self.values[node]) - self.lowest_value
        test = self._numbers[self.test_of[node]]
        fields = value << 8 * width - self.value_bits(width) | test << _SHAPE_BITS | shape
        record = fields.to_bytes(width, "little")
        jump = bytes([1 + len(passed)]) if passed and failed else b""
        return record + jump + passed + failed

    @cached_property
    def _numbers(self) -> dict[Cut | Set, int]:
        tests: list[Cut | Set] = [*self.cuts, *self.sets]
        return {test: number for number, test in enumerate(tests)}


def narrow_threshold_bits(n_columns: int) -> int:
    """The bits that a column's number leaves of two bytes; 0 if they are too few to be of use."""
    column_bits = max(1, (n_columns - 1).bit_length())
    return 16 - column_bits if column_bits <= 8 else 0


def additions(trees: TreeSum) -> Array:
    """What passing each node's test adds to the score; 0 at a leaf."""
    if_all_fail = _if_all_fail(trees)
    return np.where(trees.feature != LEAF, if_all_fail[trees.left] - if_all_fail, 0)


def _if_all_fail(trees: TreeSum) -> Array:
    """The value of the last leaf under each node."""
    is_split = trees.feature != LEAF
    last_leaf = np.where(is_split, trees.right, np.arange(len(is_split)))
    while is_split[last_leaf].any():
        last_leaf = last_leaf[last_leaf]
    return np.asarray(trees.value[last_leaf])
