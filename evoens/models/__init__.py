"""Fitted models: a weighted mean of any members, a stack of them, and a sum of small trees."""

from evoens.models.ensemble import Ensemble
from evoens.models.stack import Stack
from evoens.models.tree_sum import TreeSum

__all__ = ["Ensemble", "Stack", "TreeSum"]
