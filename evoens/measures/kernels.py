"""Compiled loops that score many combinations of members.

`terms` is (members, entries): what each member adds to the ensemble's mean. `centre` is
subtracted from that mean, and `shares` weights the entries.
"""

import math

import numpy as np

from evoens._compiled import inlined_kernel, kernel, summing_kernel
from evoens._types import Array

LOG, HINGE, SQUARE, LOG_COSH, PINBALL, FLOORED_LOG = range(6)
LOG_FLOOR = float(np.finfo(float).eps)  # scikit-learn's, in log_loss
VOTE_TIE = 1e-12


@kernel
def mean_loss(mean: Array, kind: int, parameter: float, centre: Array, shares: Array) -> float:
    """The loss of one combined prediction, which is overwritten.

    `parameter` is PINBALL's quantile, or for LOG how many entries multiply to at least 1e-200.
    FLOORED_LOG is LOG of the distance to `centre`, which is 1 where a term is the other class's.
    """
    if kind == FLOORED_LOG:
        kind = LOG
        for i in range(len(mean)):
            mean[i] = max(abs(mean[i] - centre[i]), LOG_FLOOR)
    if kind == LOG and parameter > 1:
        total = -_log_product(mean, int(parameter)) * shares[0]
    else:
        _to_losses(mean, kind, parameter, centre, shares)
        total = _folded_sum(mean)
    # Weights sum to 1 only within rounding, which must not pass for a loss of perfect members.
    return 0.0 if kind == LOG and total < 1e-14 else float(total)


@inlined_kernel
def _to_losses(mean: Array, kind: int, parameter: float, centre: Array, shares: Array) -> None:
    if kind == LOG:
        for i in range(len(mean)):
            mean[i] = -shares[i] * math.log(mean[i])
    elif kind == HINGE:
        for i in range(len(mean)):
            mean[i] = shares[i] * max(0.0, 1 - mean[i])
    elif kind == SQUARE:
        for i in range(len(mean)):
            mean[i] = shares[i] * (mean[i] - centre[i]) ** 2
    elif kind == LOG_COSH:
        for i in range(len(mean)):
            size = abs(mean[i] - centre[i])
            # The first form is exact near zero, the second cannot overflow.
            near = math.log1p(2 * math.sinh(size / 2) ** 2) if size < 20 else size - math.log(2)
            mean[i] = shares[i] * near
    else:
        for i in range(len(mean)):
            miss = centre[i] - mean[i]
            mean[i] = shares[i] * max(parameter * miss, (parameter - 1) * miss)


@inlined_kernel
def _folded_sum(values: Array) -> float:
    """Adds one half onto the other, in place. That vectorises, yet fixes the order of the sum."""
    n = len(values)
    while n > 1:
        high = values[n - n // 2 : n]
        for i in range(len(high)):
            values[i] += high[i]
        n -= len(high)
    return float(values[0])


@inlined_kernel
def _log_product(values: Array, run: int) -> float:
    """The sum of logarithms, taking one for many values. Any `run` multiply without underflow."""
    lanes = -(-len(values) // run)
    products = values[:lanes]
    for start in range(lanes, len(values), lanes):
        factors = values[start : start + lanes]
        for i in range(len(factors)):
            products[i] *= factors[i]
    total, product = 0.0, 1.0
    for factor in products:
        if product < 1e-100:
            total, product = total + math.log(product), 1.0
        product *= factor
    return total + math.log(product)


@kernel
def weighted_sum(terms: Array, weights: Array) -> Array:
    """weights @ terms, summed in the members' order so that it rounds as `Pool.predict` does."""
    total = np.zeros(terms.shape[1])
    for m in range(len(terms)):
        weight, term = weights[m], terms[m]
        if weight:
            for i in range(len(total)):
                total[i] += weight * term[i]
    return total


@kernel
def weighted_errors(
    terms: Array, weights: Array, kind: int, parameter: float, centre: Array, shares: Array
) -> Array:
    errors, mean = np.empty(len(weights)), np.empty(terms.shape[1])
    for b in range(len(weights)):
        mean[:] = 0
        for m in range(len(terms)):
            weight, term = weights[b, m], terms[m]
            if weight:
                for i in range(len(mean)):
                    mean[i] += weight * term[i]
        errors[b] = mean_loss(mean, kind, parameter, centre, shares)
    return errors


@kernel
def errors_with_each(
    terms: Array,
    total: Array,
    count: int,
    kind: int,
    parameter: float,
    centre: Array,
    shares: Array,
) -> Array:
    """The error when each member joins `count` members whose terms sum to `total`."""
    errors, mean, scale = np.empty(len(terms)), np.empty(len(total)), 1 / (count + 1)
    for m in range(len(terms)):
        term = terms[m]
        for i in range(len(mean)):
            mean[i] = (total[i] + term[i]) * scale
        errors[m] = mean_loss(mean, kind, parameter, centre, shares)
    return errors


@kernel
def errors_without_each(
    terms: Array, members: Array, kind: int, parameter: float, centre: Array, shares: Array
) -> Array:
    """The error of `members` when each of them is left out."""
    # The largest term is held apart: taking 1 back out of 1 + 1e-15 would leave only rounding.
    top, rest = terms[members[0]].astype(np.float64), np.zeros(terms.shape[1])
    for m in members[1:]:
        term = terms[m]
        for i in range(len(top)):
            rest[i] += min(top[i], term[i])
            top[i] = max(top[i], term[i])
    errors, mean, scale = np.empty(len(members)), np.empty(len(top)), 1 / (len(members) - 1)
    for j in range(len(members)):
        term = terms[members[j]]
        for i in range(len(mean)):
            mean[i] = (rest[i] + (top[i] - term[i])) * scale
        errors[j] = mean_loss(mean, kind, parameter, centre, shares)
    return errors


@kernel
def quadratic_forms(matrix: Array, weights: Array) -> Array:
    """w'Aw for each row w, at a cost that goes with the square of its non-zero entries."""
    forms, kept = np.zeros(len(weights)), np.empty(len(matrix) + 1, dtype=np.uint32)
    for b in range(len(weights)):
        w, n = weights[b], 0
        for m in range(len(w)):
            kept[n] = m
            n += w[m] != 0
        for i in kept[:n]:
            inner = 0.0
            for j in kept[:n]:
                inner += matrix[i, j] * w[j]
            forms[b] += w[i] * inner
    return forms


@kernel
def tally(labels: Array, weights: Array, n_classes: int) -> Array:
    """The weighted votes for each class, of shape (rows, classes)."""
    votes = np.zeros((labels.shape[1], n_classes))
    for m in range(len(labels)):
        if weights[m]:
            for row in range(len(votes)):
                votes[row, labels[m, row]] += weights[m]
    return votes


@kernel
def vote_loss(votes: Array, row: int, target: int) -> float:
    """0 for a win, 1 for a defeat, 1 - 1/k for a tie among k classes that include the target."""
    level = 0
    for c in range(votes.shape[1]):
        lead = votes[row, c] - votes[row, target]
        if lead > VOTE_TIE:
            return 1.0
        level += lead >= -VOTE_TIE
    return 1 - 1 / level


@kernel
def vote_losses(votes: Array, targets: Array) -> Array:
    losses = np.empty(len(votes))
    for row in range(len(votes)):
        losses[row] = vote_loss(votes, row, targets[row])
    return losses


@kernel
def vote_changes(votes: Array, targets: Array, shares: Array, change: float) -> Array:
    """Each row's share of the loss if the whole votes for each class changed by one."""
    table = np.empty(votes.shape)
    for row in range(len(votes)):
        for c in range(votes.shape[1]):
            votes[row, c] += change
            table[row, c] = shares[row] * vote_loss(votes, row, targets[row])
            votes[row, c] -= change
    return table


@summing_kernel
def sum_by_label(table: Array, labels: Array, members: Array) -> Array:
    """For each member, the sum over rows of table[row, its label]."""
    # Only the rows on which the label matters are visited; late in a selection those are few.
    rows, n, settled = np.empty(len(table), dtype=np.uint32), 0, 0.0
    for row in range(len(table)):
        matters = False
        for c in range(1, table.shape[1]):
            matters |= table[row, c] != table[row, 0]
        rows[n] = row
        n += matters
        settled += 0.0 if matters else table[row, 0]
    sums = np.empty(len(members))
    for j in range(len(members)):
        own, total = labels[members[j]], settled
        for row in rows[:n]:
            total += table[row, own[row]]
        sums[j] = total
    return sums


@kernel
def joint_entropies(labels: Array, shares: Array, n_classes: int) -> Array:
    """The entropy of the pair of labels, for every two members."""
    entropies, counts = np.zeros((len(labels), len(labels))), np.zeros((n_classes, n_classes))
    for i in range(len(labels)):
        for j in range(i + 1):
            a, b = labels[i], labels[j]
            for row in range(len(shares)):
                counts[a[row], b[row]] += shares[row]
            for p in counts.ravel():
                if p > 0:
                    entropies[i, j] -= p * math.log(p)
            entropies[j, i] = entropies[i, j]
            counts[:] = 0
    return entropies
