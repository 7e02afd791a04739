"""Mutating cascades, as the tables of `cascade_kernels`."""

import numpy as np

from evoens._compiled import below, kernel, uniform
from evoens._types import Array
from evoens.problems.cascade_kernels import (
    KEEP,
    MARGIN,
    MEMBER,
    UNUSED,
    WEIGHT,
    count_stages,
    find_stage,
)

_NEW_MEMBER = 0.45  # the chance that a mutation changes the members; the others move numbers
_NARROWEST, _WIDEST = 0.2, 10.0  # the margins that a new stage draws from
_WEIGHT_STEP = 0.1


@kernel
def mutate_tables(tables: Array, costs: Array, chances: Array, stream: Array) -> Array:
    """Change each table in place. Returns the first stage of each whose weights no longer suit.

    `chances` are the cumulative chances that each member is drawn. Genes may leave their bounds.
    """
    first_stale = np.empty(len(tables), dtype=np.int64)
    for index in range(len(tables)):
        table = tables[index]
        if count_stages(table) == 1 or uniform(stream) < _NEW_MEMBER:
            drawn, member = uniform(stream), 0
            while member < len(chances) - 1 and chances[member] < drawn:
                member += 1
            first_stale[index] = _change_members(table, member, costs, stream)
        else:
            first_stale[index] = _move_numbers(table, stream)
    return first_stale


@kernel
def _change_members(table: Array, member: int, costs: Array, stream: Array) -> int:
    """Move the member if it has a stage; else insert it, put it in another's place, or drop one."""
    n_stages, present, choice = count_stages(table), find_stage(table, member), uniform(stream)
    if present >= 0:
        _drop(table, present)
        return min(present, _insert(table, member, costs, stream))
    if choice < 0.45 and n_stages < len(table):
        return _insert(table, member, costs, stream)
    stage = below(stream, n_stages)
    if choice < 0.8 or n_stages == 1:
        table[stage, MEMBER] = member
    else:
        _drop(table, stage)
    return stage


@kernel
def _drop(table: Array, stage: int) -> None:
    for later in range(stage, len(table) - 1):
        _copy(table, later + 1, later)
    table[-1, MEMBER] = UNUSED


@kernel
def _insert(table: Array, member: int, costs: Array, stream: Array) -> int:
    """At random, or before the first dearer member."""
    n_stages, place = count_stages(table), 0
    if uniform(stream) < 0.5:
        place = below(stream, n_stages + 1)
    else:
        while place < n_stages and costs[int(table[place, MEMBER])] < costs[member]:
            place += 1
    for later in range(n_stages, place, -1):
        _copy(table, later - 1, later)
    table[place, MEMBER] = member
    if n_stages:
        gated = max(place, 1)  # a new first stage leaves the old one in need of a margin
        margin = _NARROWEST * (_WIDEST / _NARROWEST) ** uniform(stream)
        if 0 < place < n_stages and uniform(stream) < 0.5:  # it takes the next stage's rows too
            margin = table[place + 1, MARGIN] - np.log(1 - uniform(stream))
        elif place > 1 and place == n_stages and uniform(stream) < 0.5:
            margin = table[place - 1, MARGIN] * uniform(stream)
        table[gated, MARGIN] = margin
        table[gated, KEEP], table[gated, WEIGHT] = 0.55, 0.5
    if place == 0:
        table[0, WEIGHT] = 1.0
    return place


@kernel
def _copy(table: Array, source: int, target: int) -> None:
    for gene in range(4):
        table[target, gene] = table[source, gene]


@kernel
def _move_numbers(table: Array, stream: Array) -> int:
    """Scale one margin or all of them, or nudge a stage's keep and weight."""
    n_stages, choice = count_stages(table), uniform(stream)
    step = _normal(stream) * np.exp(-3 * uniform(stream))
    if choice < 0.5:
        stage = 1 + below(stream, n_stages - 1)
        table[stage, MARGIN] *= np.exp(step)
        return stage if uniform(stream) < 0.3 else n_stages
    if choice < 0.8:
        for stage in range(1, n_stages):
            table[stage, MARGIN] *= np.exp(step / 2)
        return n_stages
    stage = below(stream, n_stages)
    for gene in KEEP, WEIGHT:
        table[stage, gene] += _WEIGHT_STEP * _normal(stream)
    return n_stages


@kernel
def _normal(stream: Array) -> float:
    """By the Box-Muller transform."""
    radius = np.sqrt(-2 * np.log(1 - uniform(stream)))
    return float(radius * np.cos(2 * np.pi * uniform(stream)))
