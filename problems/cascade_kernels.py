"""Running cascades on a pool, compiled. Arrays hold the rows along their last axis, to vectorise.

A cascade is a *table* with a row for each stage and the columns below. Its stages come first, with
distinct members, and any further rows have the member `UNUSED`.
"""

from typing import NamedTuple

import numpy as np

from evoens._compiled import inlined_kernel, kernel
from evoens._types import Array

MEMBER, MARGIN, KEEP, WEIGHT = range(4)
UNUSED = -1
ALWAYS = 20.0  # a stage with this margin takes every row
MOST_WEIGHT = 4.0

_RIDGE = 4.0  # in rows' log losses; it draws a stage towards an even mix with those before it
_FITTED_ROWS, _FITTED_ENTRIES = 150, 600  # together, the sample of the rows that reach a stage
_LARGEST_STEP = 0.5


class Evidence(NamedTuple):
    """What the kernels read of a pool."""

    scores: Array  # calibrated log-probabilities, of shape (members, classes, rows)
    handicaps: Array
    row_weights: Array  # above 0, with a mean of 1
    least_weight: float


class _Rows(NamedTuple):
    """Where each row stands, part of the way through a cascade."""

    scores: Array  # of shape (classes, rows)
    highest: Array  # this and the next are less the handicaps
    second: Array
    reached: Array  # the row's weight if it takes the present stage, else 0


@kernel
def as_tables(genomes: Array, n_members: int) -> Array:
    """The tables of genomes of shape (n, 4, stages). A repeated or unknown member is left out."""
    tables = np.ones((len(genomes), genomes.shape[2], 4))
    tables[:, :, MEMBER] = UNUSED
    for index in range(len(genomes)):
        table, n_stages = tables[index], 0
        for stage in range(len(table)):
            member = np.rint(genomes[index, MEMBER, stage])
            if 0 <= member < n_members and find_stage(table, member) < 0:
                for gene in range(4):
                    table[n_stages, gene] = genomes[index, gene, stage]
                table[n_stages, MEMBER] = member
                n_stages += 1
    return tables


@kernel
def find_stage(table: Array, member: float) -> int:
    """The first row that has this member, or -1."""
    for stage in range(len(table)):
        if table[stage, MEMBER] == member:
            return stage
    return -1


@kernel
def count_stages(table: Array) -> int:
    unused = find_stage(table, UNUSED)
    return len(table) if unused < 0 else unused


@kernel
def run_cascades(evidence: Evidence, tables: Array) -> tuple[Array, Array]:
    """Each cascade's scores less the row's highest, and the share of rows that call each member."""
    n_members, n_classes, n_rows = evidence.scores.shape
    scores, calls = np.empty((len(tables), n_classes, n_rows)), np.zeros((len(tables), n_members))
    rows = _blank_rows(evidence)
    for index in range(len(tables)):
        _run(evidence, tables[index], rows, calls[index], rows.scores, tables.shape[1])
        for c in range(n_classes):
            for row in range(n_rows):
                scores[index, c, row] = rows.scores[c, row] - rows.highest[row]
    return scores, calls


@kernel
def expected_losses(
    evidence: Evidence, tables: Array, guide: Array, of_labels: bool
) -> tuple[Array, Array]:
    """Each cascade's mean loss if the guide's probabilities are right, and its members' calls.

    The loss is the Brier score, or that of the labels, with classes weighted by their handicaps.
    """
    losses, calls = np.empty(len(tables)), np.zeros((len(tables), len(evidence.scores)))
    rows = _blank_rows(evidence)
    for index in range(len(tables)):
        _run(evidence, tables[index], rows, calls[index], guide, tables.shape[1])
        if of_labels:
            losses[index] = _label_loss(evidence, rows, guide)
        else:
            losses[index] = _brier(evidence, rows, guide)
    return losses, calls


@kernel
def fit_weights(evidence: Evidence, guide: Array, tables: Array, first_fitted: Array) -> None:
    """Move the keeps and weights towards the least log loss by the guide, in place.

    Each table is fitted from its stage `first_fitted` on, a stage at a time, on the rows that
    reach that stage.
    """
    rows, calls = _blank_rows(evidence), np.zeros(len(evidence.scores))
    for index in range(len(tables)):
        if first_fitted[index] < count_stages(tables[index]):
            _run(evidence, tables[index], rows, calls, guide, first_fitted[index])


@kernel
def _blank_rows(evidence: Evidence) -> _Rows:
    _, n_classes, n_rows = evidence.scores.shape
    return _Rows(
        np.empty((n_classes, n_rows)), np.empty(n_rows), np.empty(n_rows), np.empty(n_rows)
    )


@kernel
def _run(
    evidence: Evidence,
    table: Array,
    rows: _Rows,
    calls: Array,
    guide: Array,
    first_fitted: int,
) -> None:
    scores, highest, second, reached = rows
    n_classes, n_rows = scores.shape
    scores.fill(0)
    for row in range(n_rows):
        reached[row] = evidence.row_weights[row]
    for stage in range(count_stages(table)):
        member, margin = int(table[stage, MEMBER]), table[stage, MARGIN]
        if stage > 0:
            margin = np.inf if margin >= ALWAYS else margin
            for row in range(n_rows):
                reached[row] = evidence.row_weights[row] * (highest[row] - second[row] < margin)
        calls[member], own = _mean(reached), evidence.scores[member]
        if stage >= first_fitted:
            usual_weight = 1.0 if stage == 0 else 0.5
            _fit_stage(table[stage], usual_weight, evidence.least_weight, rows, own, guide)
        keep, weight = table[stage, KEEP], table[stage, WEIGHT]
        highest.fill(-np.inf)
        second.fill(-np.inf)
        for c in range(n_classes):
            handicap = evidence.handicaps[c]
            for row in range(n_rows):
                updated = keep * scores[c, row] + weight * own[c, row]
                scores[c, row] = score = updated if reached[row] > 0 else scores[c, row]
                second[row] = max(second[row], min(score - handicap, highest[row]))
                highest[row] = max(score - handicap, highest[row])


@kernel
def _fit_stage(
    stage: Array, usual_weight: float, least: float, rows: _Rows, own: Array, guide: Array
) -> None:
    """Two steps of Newton's method on one stage's keep and weight."""
    n_classes = len(own)
    sample = _spread_over(rows.reached, _FITTED_ENTRIES // n_classes + _FITTED_ROWS)
    before, added = _columns(rows.scores, sample), _columns(own, sample)
    wanted, row_weights = _columns(guide, sample), rows.reached[sample]
    for _ in range(2):
        keep, weight = stage[KEEP], stage[WEIGHT]
        predicted = _softmax(keep, before, weight, added)
        # As deviations from their expected values, whose covariances are the curvatures.
        _centre(before, predicted)
        _centre(added, predicted)
        slope_k, slope_w = _RIDGE * (keep - 0.5), _RIDGE * (weight - usual_weight)
        curve_kk, curve_kw, curve_ww = _RIDGE, 0.0, _RIDGE
        for c in range(n_classes):
            sums = _derivatives(before[c], added[c], predicted[c], wanted[c], row_weights)
            slope_k, slope_w = slope_k + sums[0], slope_w + sums[1]
            curve_kk, curve_kw, curve_ww = (
                curve_kk + sums[2],
                curve_kw + sums[3],
                curve_ww + sums[4],
            )
        determinant = curve_kk * curve_ww - curve_kw**2
        step_k = (curve_ww * slope_k - curve_kw * slope_w) / determinant
        step_w = (curve_kk * slope_w - curve_kw * slope_k) / determinant
        scale = _LARGEST_STEP / max(abs(step_k), abs(step_w), _LARGEST_STEP)
        stage[KEEP] = min(max(keep - scale * step_k, 0.0), MOST_WEIGHT)
        stage[WEIGHT] = min(max(weight - scale * step_w, least), MOST_WEIGHT)


@kernel
def _spread_over(weights: Array, most: int) -> Array:
    """Evenly spaced positions among those that have weight, as the rows may be sorted."""
    positions, count = np.empty(len(weights), dtype=np.int64), 0
    for row in range(len(weights)):
        positions[count] = row
        count += weights[row] > 0
    kept = min(count, most)
    for place in range(kept):
        positions[place] = positions[place * count // kept]
    return positions[:kept]


@kernel
def _columns(values: Array, sample: Array) -> Array:
    taken = np.empty((len(values), len(sample)))
    for c in range(len(values)):
        for place in range(len(sample)):
            taken[c, place] = values[c, sample[place]]
    return taken


@kernel
def _softmax(keep: float, before: Array, weight: float, added: Array) -> Array:
    n_classes, n_rows = before.shape
    masses, highest, totals = np.empty_like(before), np.full(n_rows, -np.inf), np.zeros(n_rows)
    for c in range(n_classes):
        for row in range(n_rows):
            masses[c, row] = keep * before[c, row] + weight * added[c, row]
            highest[row] = max(highest[row], masses[c, row])
    for c in range(n_classes):
        for row in range(n_rows):
            masses[c, row] = _rough_exp(masses[c, row] - highest[row])
            totals[row] += masses[c, row]
    for c in range(n_classes):
        for row in range(n_rows):
            masses[c, row] /= totals[row]
    return masses


@kernel
def _centre(scores: Array, probabilities: Array) -> None:
    n_classes, n_rows = scores.shape
    means = np.zeros(n_rows)
    for c in range(n_classes):
        for row in range(n_rows):
            means[row] += probabilities[c, row] * scores[c, row]
    for c in range(n_classes):
        for row in range(n_rows):
            scores[c, row] -= means[row]


@kernel
def _derivatives(
    before: Array, added: Array, predicted: Array, wanted: Array, row_weights: Array
) -> tuple[float, float, float, float, float]:
    """One class's part in the slopes by the keep and the weight, and in the three curvatures."""
    slope_k = slope_w = curve_kk = curve_kw = curve_ww = 0.0
    for row in range(len(before)):
        k, w = before[row], added[row]
        truth, mass = row_weights[row] * wanted[row], row_weights[row] * predicted[row]
        slope_k -= truth * k
        slope_w -= truth * w
        curve_kk += mass * k * k
        curve_kw += mass * k * w
        curve_ww += mass * w * w
    return slope_k, slope_w, curve_kk, curve_kw, curve_ww


@kernel
def _brier(evidence: Evidence, rows: _Rows, guide: Array) -> float:
    n_classes, n_rows = guide.shape
    scores, highest = rows.scores, rows.highest
    totals, squares, hits = np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows)
    for c in range(n_classes):
        for row in range(n_rows):
            mass = _rough_exp(scores[c, row] - highest[row])
            totals[row] += mass
            squares[row] += mass * mass
            hits[row] += mass * guide[c, row]
    for row in range(n_rows):
        scale = 1 / totals[row]
        hits[row] = evidence.row_weights[row] * (1 + scale * (scale * squares[row] - 2 * hits[row]))
    return _mean(hits)


@kernel
def _label_loss(evidence: Evidence, rows: _Rows, guide: Array) -> float:
    """Classes that tie for the lead share the decision."""
    n_classes, n_rows = guide.shape
    at_stake, won, leaders = np.zeros((3, n_rows))
    for c in range(n_classes):
        handicap = evidence.handicaps[c]
        worth = np.exp(-handicap)
        for row in range(n_rows):
            is_leader = rows.scores[c, row] - handicap == rows.highest[row]
            at_stake[row] += worth * guide[c, row]
            won[row] += worth * guide[c, row] * is_leader
            leaders[row] += is_leader
    for row in range(n_rows):
        at_stake[row] = evidence.row_weights[row] * (at_stake[row] - won[row] / leaders[row])
    return _mean(at_stake)


@kernel
def _mean(values: Array) -> float:
    """In four sums, which need not wait for each other."""
    a = b = c = d = 0.0
    whole = len(values) // 4 * 4
    for start in range(0, whole, 4):
        a, b = a + values[start], b + values[start + 1]
        c, d = c + values[start + 2], d + values[start + 3]
    for row in range(whole, len(values)):
        a += values[row]
    return (a + b + c + d) / len(values)


@inlined_kernel
def _rough_exp(x: float) -> float:
    """Within 1e-5 of the exponential where that matters. Unlike the library's, it vectorises."""
    y = max(x, -30.0) * (1 / 64)
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    for _ in range(6):
        power *= power
    return power
