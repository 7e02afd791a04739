"""The benchmark of score against flash runs, and its rivals are scored as they would predict."""

import devices
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

lightgbm = pytest.importorskip("lightgbm")


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_lightgbm_is_read_as_it_predicts(n_classes):
    from compression_rivals import Split
    from packed_lightgbm import as_model

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.integers(9, size=900) / 1, "b": rng.choice([*"pqrstu", None], 900)})
    y = (X.a // 3 + X.b.isin(["q", "t"])).to_numpy() % (n_classes or 9)
    X = X.astype({"b": "category"}).assign(a=X.a.mask(X.a == 4))
    objective = {0: "regression", 2: "binary", 3: "multiclass"}[n_classes]
    settings = {"objective": objective, "num_class": 3 if n_classes == 3 else 1, "verbose": -1}
    booster = lightgbm.train(settings | {"num_threads": 1}, lightgbm.Dataset(X, y), 3)
    model = as_model(booster.dump_model()["tree_info"], Split((X, y), None, None, n_classes))
    assert model.trees.categories
    own = model.predict(X)
    assert (own[:, 1] if n_classes == 2 else own) == approx(booster.predict(X))


def test_rivals_are_chosen_on_validation_rows():
    from benchmark_embedded import best_within, flash_needed, score

    table = pd.DataFrame({"flash": [100, 200, 400], "validation": [2, 1, 3], "test": [5, 9, 7]})
    assert [best_within(table, budget) for budget in (100, 399, 400)] == [5, 5, 7]
    assert np.isnan(best_within(table, 99))
    assert [flash_needed(table, wanted) for wanted in (5, 6, 8)] == [
        (100, True),
        (400, True),
        (400, False),
    ]
    y, shares = np.array([0, 1, 0, 1, 1]), np.array([0.2, 0.2, 0.6, 0.9, 0.5])
    assert score(np.column_stack([1 - shares, shares]), y) == approx(roc_auc_score(y, shares))


@pytest.mark.skipif(not devices.have_toolchains(), reason="needs gcc for ARM and AVR")
def test_the_benchmark_runs(tmp_path, capsys):
    from benchmark_embedded import main

    main(["--quick", "--only", "costs", "--out", str(tmp_path)])
    assert "added by rounding" in capsys.readouterr().out
