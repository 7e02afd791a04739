"""`prune`, and the named methods: ordered, classical, quadratic and evolutionary."""

from evoens.pruners.baselines import baseline_weights
from evoens.pruners.catalogue import METHODS
from evoens.pruners.checks import check_pruner
from evoens.pruners.dispatch import prune, pruning_path
from evoens.pruners.quadratic import qp_weights

__all__ = ["METHODS", "baseline_weights", "check_pruner", "prune", "pruning_path", "qp_weights"]
