"""How scikit-learn ensembles hold their members: reading them, holding them, exporting them."""

from evoens.models.ensemble import Ensemble

__all__ = ["Ensemble"]
