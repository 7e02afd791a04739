"""The compiled tree learner, its impurities, and the refitting of leaves."""

from evoens.trees.impurities import IMPURITIES, Impurity
from evoens.trees.learner import TreeLearner

__all__ = ["IMPURITIES", "Impurity", "TreeLearner"]
