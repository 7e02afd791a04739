"""Two boxes whose genes stand for weights."""

import numpy as np

from evoens._types import Array
from evoens.operators import vectors
from evoens.operators.box import Box

_LOGIT_BOUND = 20.0
_DROPPED_LOGIT = -12.0  # a weight of a few millionths, near enough for mutation to bring it back
_DROPPED_GENE = -0.5


class Logits(Box):
    """Genes of about unit scale, for a softmax or a sigmoid.

    Any real numbers are valid. The bounds only give a range to strategies that need one.
    """

    def __init__(self, length: int) -> None:
        super().__init__(-_LOGIT_BOUND, _LOGIT_BOUND, length)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return vectors.sample(n, self.shape[0], rng)

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        return super().clip(vectors.mutate(self._check(genomes), rng))

    def crossover(self, a: Array, b: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        first, second = vectors.crossover(self._check(a), self._check(b), rng)
        return super().clip(first), super().clip(second)

    def violation(self, genomes: Array) -> Array:
        return np.zeros(len(self._check(genomes)))

    def clip(self, genomes: Array) -> Array:
        return self._check(genomes)

    @staticmethod
    def genes(weights: Array) -> Array:
        """The genes whose softmax is these weights."""
        shares = weights / weights.max(axis=-1, keepdims=True)
        return np.asarray(np.log(shares.clip(min=np.exp(_DROPPED_LOGIT))))


class SparseWeights(Box):
    """A positive gene is a member's weight, and any other drops it.

    Random genomes keep from one to `most` members, with every scale of size equally likely.
    """

    def __init__(self, length: int, most: int) -> None:
        super().__init__(-1, 1, length)
        self._most = most

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        sizes = np.floor((self._most + 1) ** rng.random((n, 1)))
        places = rng.permuted(np.broadcast_to(np.arange(self.shape[0]), (n, *self.shape)), axis=1)
        magnitudes = rng.uniform(0.1, 1, places.shape)
        return np.where(places < sizes, magnitudes, -magnitudes)

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        """Rescale some weights, add a member, drop one, or put another in its place."""
        weights = self._check(genomes).clip(min=0)
        weights[~weights.any(axis=1), 0] = 1
        n, kept = len(weights), weights > 0
        rows, lots = np.arange(n), rng.uniform(1, 2, weights.shape)
        inside, outside = (lots * kept).argmax(axis=1), (lots * ~kept).argmax(axis=1)

        move = rng.integers(6, size=n)
        can_add, can_drop = ~kept.all(axis=1), kept.sum(axis=1) > 1
        add, swap, drop = can_add & (move == 0), can_add & (move == 1), can_drop & (move == 2)
        rescale = ~(add | swap | drop)

        newcomers = weights[rows, inside] * np.where(add, 10 ** -rng.random(n), 1)
        weights[add | swap, outside[add | swap]] = newcomers[add | swap]
        weights[drop | swap, inside[drop | swap]] = 0
        changed = rng.random(weights.shape) * kept.sum(axis=1, keepdims=True) < 1
        changed[rows, inside] = True
        steps = 100.0 ** -rng.random((n, 1)) * rng.standard_normal(weights.shape)
        return self.genes(weights * np.exp(steps * changed * rescale[:, None]))

    def crossover(self, a: Array, b: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Blend the weights of the members that both parents keep, and deal out the others."""
        a, b = self._check(a), self._check(b)
        shares = rng.random(a.shape)
        shift = np.where((a > 0) & (b > 0), shares, shares.round()) * (b - a)
        return self.clip(a + shift), self.clip(b - shift)

    @staticmethod
    def genes(weights: Array) -> Array:
        """The genes that stand for these weights."""
        return np.where(weights > 0, weights / weights.max(axis=-1, keepdims=True), _DROPPED_GENE)
