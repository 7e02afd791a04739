"""Losses and their ambiguity, diversity measures, and objectives."""

from evoens.measures.diversities import MEASURES, diversity, pairwise, truth_distances
from evoens.measures.losses import LOSSES, Decomposition, Loss, decompose, member_errors
from evoens.measures.objectives import OBJECTIVES, Candidate, Objective, score

__all__ = [
    "LOSSES",
    "MEASURES",
    "OBJECTIVES",
    "Candidate",
    "Decomposition",
    "Loss",
    "Objective",
    "decompose",
    "diversity",
    "member_errors",
    "pairwise",
    "score",
    "truth_distances",
]
