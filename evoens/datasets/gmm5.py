"""A two-class mixture of five Gaussians, whose true posterior is known."""

import numpy as np
from scipy.special import softmax

from evoens._checks import check_count, make_rng
from evoens._types import Array, Seed

MEANS = np.array([(1.0, 1.0), (-0.7, 0.3), (0.3, 0.3), (-0.3, 0.7), (0.4, 0.7)])
WEIGHTS = np.array([0.16, 0.17, 0.17, 0.25, 0.25])
CLASSES = np.array([0, 0, 0, 1, 1])
VARIANCE = 0.03


def make_gmm5(n: int = 1000, random_state: Seed = None) -> tuple[Array, Array, Array]:
    """Draw points from a two-class mixture of five Gaussians.

    This is a reconstruction: Ivascu (2023) does not give the parameters. Its Bayes error is
    8.3%, where the thesis quotes 11%.

    Parameters
    ----------
    n : int
        The number of points.
    random_state : int or Generator, optional
        The source of randomness.

    Returns
    -------
    tuple of ndarray
        `X` of shape (n, 2), `y` (0 or 1), and each point's true probability of class 1.
    """
    n, rng = check_count("n", n), make_rng(random_state)
    component = rng.choice(len(WEIGHTS), size=n, p=WEIGHTS)
    X = rng.normal(MEANS[component], np.sqrt(VARIANCE))
    squared_distance = ((X[:, None] - MEANS) ** 2).sum(axis=2)
    responsibility = softmax(np.log(WEIGHTS) - squared_distance / (2 * VARIANCE), axis=1)
    return X, CLASSES[component], responsibility @ CLASSES
