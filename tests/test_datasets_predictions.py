"""Files of predictions that were made elsewhere."""

import numpy as np
import pytest

from evoens.datasets import load_dataset

PREDICTIONS = np.random.default_rng(0).dirichlet(np.ones(3), size=(4, 6))
LABELS = np.array(list("abcabc"))


def test_predictions_are_put_in_sorted_class_order(tmp_path):
    path = tmp_path / "pool.npz"
    np.savez(path, predictions=PREDICTIONS[..., [2, 0, 1]], y=LABELS, classes=list("cab"))
    assert np.array_equal(load_dataset(path).predictions, PREDICTIONS)
    merged = load_dataset(path, positive=["a", "c"])
    column = np.unique(merged.y).tolist().index(merged.positive)
    assert np.allclose(merged.predictions[..., column], 1 - PREDICTIONS[..., 1])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"predictions": PREDICTIONS}, "needs the arrays"),
        ({"predictions": PREDICTIONS, "y": LABELS.astype(object)}, "Python objects"),
        ({"predictions": PREDICTIONS[..., 0], "y": LABELS}, "must have shape"),
        ({"predictions": 2 * PREDICTIONS, "y": LABELS}, "probabilities"),
    ],
)
def test_bad_predictions_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "pool.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path / "pool.npz")
