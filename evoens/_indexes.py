"""Holding the labels of pandas arguments to each other: rows by index, and members by name."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evoens._options import advice

_PANDAS = (pd.Series, pd.DataFrame)


def check_same_index(**arguments: object) -> None:
    """Rows are matched by position, which is a mistake if pandas knows them as other rows.

    An argument may also be a dict or a list of pandas objects.
    """
    distinct: dict[str, pd.Index] = {}
    # X goes last: it is held less strictly, so it cannot stand for an argument with its index.
    for name, index in sorted(_indexes(arguments), key=lambda pair: pair[0] == "X"):
        if not any(map(index.equals, distinct.values())):
            for other, others_index in distinct.items():
                if _disagree({other: others_index, name: index}):
                    raise ValueError(
                        f"{other} and {name} have different indexes, so their rows may not match; "
                        "align them with .loc, or pass arrays if the rows are in one order already"
                    )
            distinct[name] = index


def bare_index(*arguments: object) -> pd.DataFrame | None:
    """A table of no columns that stands for these rows in later checks; ids go before numbers."""
    indexes = [index for _, index in _indexes(dict(enumerate(arguments)))]
    return pd.DataFrame(index=min(indexes, key=_is_default)) if indexes else None


def _indexes(arguments: Mapping[Any, object]) -> Iterator[tuple[str, pd.Index]]:
    for name, value in arguments.items():
        if isinstance(value, list | tuple) and value and hasattr(value[0], "__len__"):
            value = dict(enumerate(value))
        if isinstance(value, Mapping):
            parts = ((key, part) for key, part in value.items() if isinstance(part, _PANDAS))
            yield from ((f"{name} {key!r}", part.index) for key, part in parts)
        elif isinstance(value, _PANDAS):
            yield name, value.index


def _disagree(pair: dict[str, pd.Index]) -> bool:
    """Whether two unequal indexes contradict each other. Row numbers beside ids do not."""
    first, second = pair.values()
    if len(first) != len(second):  # the check of their shapes says this better
        return False
    has_numbers = _is_default(first) or _is_default(second)
    if "X" in pair:  # preprocessing often numbers X anew, and a fold holds some of those numbers
        has_numbers |= "i" in (first.dtype.kind, second.dtype.kind)
    return not has_numbers or set(first) == set(second)


def _is_default(index: pd.Index) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def in_member_order(
    argument: str, values: Any, names: Sequence[Any] | None, *, allow_others: bool = False
) -> Any:
    """Put values that are given by name in the members' order; leave any others as they are.

    Names are a dict's keys, a Series' index, or the columns of a DataFrame with a row for each
    ensemble. Members without names go by their numbers. A name that is no member's must have the
    value 0, unless `allow_others`: a list of prices may be longer, but a weight would be lost.
    """
    if isinstance(values, Mapping):
        if names is None:
            raise ValueError(
                f"{argument} is given by name, and the members have none; give it in their order"
                + advice(", or make a Pool with", "names")
            )
        labels, given = list(values), np.array(list(values.values()))
    elif isinstance(values, _PANDAS):
        labels, given = list(values.axes[-1]), values.to_numpy()
        own = range(len(labels)) if names is None else names
        if set(labels) != set(own) and (names is None or _is_default(values.axes[-1])):
            return given
        names = own
    else:
        return values
    places = _places(argument, labels, names)
    for place in sorted(set(range(len(labels))) - set(places)):
        if not allow_others and given[..., place].any():
            raise ValueError(f"{argument} has a value for {labels[place]!r}, which is no member")
    return given[..., places]


def _places(argument: str, labels: list[Any], names: Sequence[Any]) -> list[int]:
    """Where each name is among the labels. A file may have turned either into text."""
    place_of = {label: place for place, label in enumerate(labels)}
    if len(place_of) < len(labels):
        raise ValueError(f"{argument} names a member twice: it has {labels!r:.200}")
    place_of = {str(label): place for label, place in place_of.items()} | place_of
    places = [place_of.get(name, place_of.get(str(name), -1)) for name in names]
    if -1 in places:
        raise ValueError(
            f"{argument} has no value for {names[places.index(-1)]!r}; it has {labels!r:.200}"
        )
    return places
