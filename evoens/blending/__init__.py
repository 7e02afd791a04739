"""Weights for models, from tables of their out-of-fold predictions."""

from evoens.blending.blender import blend
from evoens.blending.results import Blend

__all__ = ["Blend", "blend"]
