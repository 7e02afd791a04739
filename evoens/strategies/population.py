"""Genomes with their scores, and the ways in which strategies choose among them."""

from dataclasses import dataclass

import numpy as np

from evoens._types import Array
from evoens.operators.space import flatten
from evoens.strategies.dominance import crowding_distances, is_non_dominated, pareto_ranks


@dataclass(slots=True)
class Population:
    """Evaluated genomes, row for row.

    `values` are in each objective's own sign. `costs` are the same with lower always better, and
    without differences of rounding. `violations` are 0 for the feasible.
    """

    genomes: Array
    values: Array
    costs: Array
    violations: Array
    ranks: Array | None = None  # these two are set by `fittest`
    crowding: Array | None = None

    def __len__(self) -> int:
        return len(self.genomes)

    def __getitem__(self, rows: Array | slice) -> "Population":
        return Population(
            self.genomes[rows], self.values[rows], self.costs[rows], self.violations[rows]
        )

    def __add__(self, other: "Population") -> "Population":
        return Population(
            np.concatenate([self.genomes, other.genomes]),
            np.concatenate([self.values, other.values]),
            np.concatenate([self.costs, other.costs]),
            np.concatenate([self.violations, other.violations]),
        )

    def distinct(self) -> "Population":
        """Without the repeats of a genome."""
        return self[unseen(self.genomes, set())]

    def order(self) -> Array:
        """The indices from best to worst: by violation, then by each objective in turn."""
        return np.lexsort([*self.costs.T[::-1], self.violations])

    def places(self) -> Array:
        """Each genome's place in `order`, which tied genomes share."""
        scores = np.column_stack([self.violations, self.costs])
        return np.unique(scores, axis=0, return_inverse=True)[1].ravel()

    def first(self, n: int = 1) -> "Population":
        """The best `n` when the objectives are read in order."""
        return self[self.order()[:n]]

    def non_dominated(self) -> Array:
        """The indices of the feasible genomes that no other dominates, sorted by their costs."""
        rows = (self.violations == 0).nonzero()[0]
        if self.ranks is None:
            rows = rows[is_non_dominated(self.costs[rows])]
        else:
            rows = rows[self.ranks[rows] == 0]
        return np.asarray(rows[np.lexsort(self.costs[rows].T[::-1])])

    def fittest(self, n: int) -> "Population":
        """The best `n` as a trade-off, best first: by violation, front and crowding distance."""
        feasible = (self.violations == 0).nonzero()[0]
        ranks, crowding = np.zeros(len(self), dtype=int), np.zeros(len(self))
        ranks[feasible] = feasible_ranks = pareto_ranks(self.costs.take(feasible, axis=0))
        ranked = rank = 0
        while ranked < min(n, len(feasible)):
            members = feasible[feasible_ranks == rank]
            crowding[members] = crowding_distances(self.costs.take(members, axis=0))
            ranked, rank = ranked + len(members), rank + 1
        rows = np.lexsort([-crowding, ranks, self.violations])[:n]
        survivors = self[rows]
        survivors.ranks, survivors.crowding = ranks[rows], crowding[rows]
        return survivors


def keys(genomes: Array) -> list[bytes]:
    """Equal for equal genomes. pymoo's own duplicate checks are slow or miss them."""
    rows = flatten(genomes)
    if rows.dtype == object:
        return [repr(row).encode() for row in rows.tolist()]
    rows = np.ascontiguousarray(np.packbits(rows, axis=1) if rows.dtype == bool else rows)
    as_bytes: list[bytes] = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()
    return as_bytes


def unseen(genomes: Array, seen: set[bytes]) -> Array:
    """The indices of genomes that are not in `seen`, each once. Adds them to `seen`."""
    rows = dict(zip(keys(genomes), range(len(genomes)), strict=True))
    fresh = [row for key, row in rows.items() if key not in seen]
    seen.update(rows)
    return np.array(fresh, dtype=np.intp)
