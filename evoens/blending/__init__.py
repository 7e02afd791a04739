"""Blends and cascades of models, from tables of their out-of-fold predictions."""

from evoens.blending.blender import blend
from evoens.blending.cascades.fitting import cascade
from evoens.blending.cascades.results import Cascade
from evoens.blending.results import Blend

__all__ = ["Blend", "Cascade", "blend", "cascade"]
