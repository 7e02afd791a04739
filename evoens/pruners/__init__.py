"""`prune`, and the named methods: ordered, classical, quadratic and evolutionary."""

from evoens.pruners.catalogue import METHODS
from evoens.pruners.dispatch import prune, pruning_path
from evoens.pruners.quadratic import qp_weights

__all__ = ["METHODS", "prune", "pruning_path", "qp_weights"]
