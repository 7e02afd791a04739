"""Metrics, losses and their ambiguity, diversity measures, objectives and constraints."""

from evoens.measures.bias_variance import bias_variance_diversity, decompose_predictions
from evoens.measures.catalogue import LOSSES
from evoens.measures.constraints import Constraint
from evoens.measures.diversities import MEASURES, diversity, pairwise, truth_distances
from evoens.measures.evaluator import score
from evoens.measures.losses import Decomposition, Loss, decompose, member_errors
from evoens.measures.metrics import METRICS, Metric
from evoens.measures.objectives import OBJECTIVES, Candidate, Objective, direction_of

__all__ = [
    "LOSSES",
    "MEASURES",
    "METRICS",
    "OBJECTIVES",
    "Candidate",
    "Constraint",
    "Decomposition",
    "Loss",
    "Metric",
    "Objective",
    "bias_variance_diversity",
    "decompose",
    "decompose_predictions",
    "direction_of",
    "diversity",
    "member_errors",
    "pairwise",
    "score",
    "truth_distances",
]
