"""Fitted models: a weighted mean of any members, and a sum of small trees."""

from evoens.models.ensemble import Ensemble
from evoens.models.tree_sum import TreeSum

__all__ = ["Ensemble", "TreeSum"]
