"""scikit-learn estimators that shrink an ensemble, grow a small one, or cascade models."""

from evoens.estimators.cascade_classifier import CascadeClassifier
from evoens.estimators.compressed import CompressedClassifier, CompressedRegressor
from evoens.estimators.evolved_forest import EvolvedForestClassifier
from evoens.estimators.impurity_forest import ImpurityForestClassifier
from evoens.estimators.pruned import PrunedEnsembleClassifier, PrunedEnsembleRegressor
from evoens.fronts.trade_off import TradeOff

__all__ = [
    "CascadeClassifier",
    "CompressedClassifier",
    "CompressedRegressor",
    "EvolvedForestClassifier",
    "ImpurityForestClassifier",
    "PrunedEnsembleClassifier",
    "PrunedEnsembleRegressor",
    "TradeOff",
]
