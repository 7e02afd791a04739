"""Fitted models: a weighted mean, a stack or a cascade of any members, and a sum of small trees."""

from evoens.models.ensemble import Ensemble
from evoens.models.stack import Stack
from evoens.models.stages import Stages
from evoens.models.tree_sum import TreeSum

__all__ = ["Ensemble", "Stack", "Stages", "TreeSum"]
