"""Sampling, mutation and crossover for each kind of genome.

Every operator takes a batch of genomes, stacked along the first axis, and a NumPy generator.
It returns new arrays and leaves its input alone.
"""

from evoens.operators import strings, subsets, vectors

__all__ = ["strings", "subsets", "vectors"]
