"""What is searched: a problem scores a batch of genomes, and says how to vary them."""

from evoens.problems.base import Problem
from evoens.problems.cascade_selection import CascadeSelection
from evoens.problems.checks import check_problem
from evoens.problems.pattern_selection import PatternSelection
from evoens.problems.split_selection import SplitSelection
from evoens.problems.stack_selection import StackSelection
from evoens.problems.tree_selection import TreeSelection
from evoens.problems.weight_optimisation import ROCOptimisation, WeightOptimisation

__all__ = [
    "CascadeSelection",
    "PatternSelection",
    "Problem",
    "ROCOptimisation",
    "SplitSelection",
    "StackSelection",
    "TreeSelection",
    "WeightOptimisation",
    "check_problem",
]
