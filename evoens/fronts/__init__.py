"""How good a front is: indicators on the rows that chose it, and on rows that did not."""

from evoens.fronts.comparison import indicators
from evoens.fronts.points import score_front
from evoens.fronts.regions import attainment_surface, hypervolume

__all__ = ["attainment_surface", "hypervolume", "indicators", "score_front"]
