"""scikit-learn estimators that shrink an ensemble, or grow a small one."""

from evoens.estimators.evolved_forest import EvolvedForestClassifier
from evoens.estimators.impurity_forest import ImpurityForestClassifier
from evoens.estimators.pruned import PrunedEnsembleClassifier, PrunedEnsembleRegressor, TradeOff

__all__ = [
    "EvolvedForestClassifier",
    "ImpurityForestClassifier",
    "PrunedEnsembleClassifier",
    "PrunedEnsembleRegressor",
    "TradeOff",
]
