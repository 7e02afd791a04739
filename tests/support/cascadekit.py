"""What the tests of cascades share: pools in which dearer models are better."""

import numpy as np
from scipy.special import softmax

from evoens import cascade

COSTS = {"tiny": 1.0, "small": 4.0, "large": 20.0, "huge": 100.0}


def ladder(n_rows=1500, n_classes=3, seed=0):
    """Each model's probabilities by name, and the labels as numbers."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (n_rows, n_classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    noises = zip(COSTS, (2.5, 1.5, 0.8, 0.2), strict=True)
    return {name: softmax(logits + rng.normal(0, s, logits.shape), 1) for name, s in noises}, y


def as_answers(probabilities):
    """Each model's labels, and its confidence on a scale of its own."""
    labels = {name: own.argmax(axis=1) for name, own in probabilities.items()}
    scales = [lambda p: 100 * p, np.log, lambda p: 1 - p, lambda p: np.ceil(5 * p)]
    pairs = zip(probabilities.items(), scales, strict=True)
    return labels, {name: scale(own.max(axis=1)) for (name, own), scale in pairs}


def quick(*arguments, **options):
    defaults = {"costs": COSTS, "folds": 0, "evaluations": 500, "random_state": 0}
    return cascade(*arguments, **defaults | options)
