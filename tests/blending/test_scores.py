"""Logits, margins and ranks in place of probabilities."""

import numpy as np
import pandas as pd
import pytest
from blendkit import quick, three_classes, two_classes
from pytest import approx
from scipy.special import logit
from sklearn import metrics

from evoens import Metric
from evoens.blending import Blend


@pytest.mark.parametrize("form", ["mean", "stack"])
def test_under_log_loss_logits_are_their_probabilities(form):
    table, y = two_classes()
    expected = quick(table, y, form=form).predict(table)
    pairs = {name: np.column_stack([y * 0 + 3, 3 + logit(table[name])]) for name in table}
    halves = {f"{n}_{c}": (c - 0.5) * logit(table[n]) for n in table for c in (0, 1)}
    for given in logit(table), logit(table).to_numpy(), pairs, pd.DataFrame(halves):
        found = quick(given, y, form=form)
        assert found.predict(given).reshape(len(y), -1)[:, -1] == approx(expected)

    models, y = three_classes()
    logits = models | {"b": np.log(models["b"]) + 1}
    expected = quick(models, y, form=form).predict(models)
    assert quick(logits, y, form=form).predict(logits) == approx(expected)


def mixed(table):
    return table.assign(
        model_0=1e4 * logit(table["model_0"]) + 1e6,
        model_1=table["model_1"].rank(),
        model_2=logit(table["model_2"]) / 50,
    )


@pytest.mark.parametrize("form", ["mean", "stack"])
def test_margins_and_ranks_blend_as_well_as_probabilities(tmp_path, form):
    (table, y), (new, new_y) = two_classes(1000), two_classes(4000, seed=1)
    found = quick(mixed(table), y, "roc_auc", form=form)
    best = max(metrics.roc_auc_score(y, table[name]) for name in table)
    assert found.summary["fitted_score"]["best single model"] == approx(best)
    found.save(tmp_path / "blend.json")
    blended = Blend.load(tmp_path / "blend.json").predict(mixed(new))
    assert blended == approx(found.predict(mixed(new)))
    expected = metrics.roc_auc_score(new_y, quick(table, y, "roc_auc", form=form).predict(new))
    assert metrics.roc_auc_score(new_y, blended) == approx(expected, abs=0.003)


def test_a_margin_is_read_alike_in_any_batch_and_a_threshold_suits_it():
    table, y = two_classes(offset=-2)
    margins = 30 * logit(table) - 100
    found = quick(margins, y, "f1")
    assert found.predict(margins[:1]) == approx(found.predict(margins)[:1])
    expected = quick(table, y, "f1").summary["fitted_score"]["blend"]
    assert metrics.f1_score(y, found.predict_labels(margins)) == approx(expected, abs=0.02)


def test_ranks_must_be_those_of_the_new_rows():
    table, y = two_classes()
    found = quick(table.rank(), y, "roc_auc")
    for ranks in table.rank() - 1, table.rank(method="first"), table.rank(method="dense"):
        assert found.predict(ranks) == approx(found.predict(table.rank()))
    with pytest.raises(ValueError, match="needs the ranks of these 10 rows among themselves"):
        found.predict(table.rank()[:10])


@pytest.mark.parametrize("metric", ["log_loss", "brier", "zero_one", Metric("f1", threshold=0.3)])
@pytest.mark.parametrize(
    "change",
    [lambda p: 100 * p, pd.Series.rank, lambda p: 1.1 * p - 0.05],
    ids=["%", "rank", "near"],
)
def test_a_metric_of_probabilities_refuses_what_is_no_logit(metric, change):
    table, y = two_classes()
    with pytest.raises(ValueError, match=r"'model_1' are not probabilities.*look like logits"):
        quick(table.assign(model_1=change(table["model_1"])), y, metric)


def test_ids_fold_numbers_and_holes_are_not_taken_for_scores():
    table, y = two_classes()
    with pytest.raises(ValueError, match="'id' count the rows"):
        quick(table.assign(id=table.index), y, "roc_auc")
    with pytest.warns(UserWarning, match="of 'fold' look like ids"):
        quick(table.assign(fold=table.index % 5), y, "roc_auc")
    found = quick(logit(table), y, "roc_auc")
    with pytest.raises(ValueError, match="'model_0' hold NaN or infinity"):
        found.predict(logit(table).assign(model_0=np.inf))
    with pytest.raises(ValueError, match="such as -999"):
        quick(table.assign(model_0=table["model_0"].mask(table.index < 3, -999)), y)


def test_dense_ranks_are_ranks_in_any_batch():
    (table, y), (new, _) = two_classes(1000), two_classes(200, seed=1)
    labels = [
        quick(table.round(3).rank(method=ties), y, "f1").predict_labels(
            new.round(3).rank(method=ties)
        )
        for ties in ("dense", "average")
    ]
    assert labels[0].tolist() == labels[1].tolist()


def test_new_rows_are_checked_as_probabilities_are():
    table, y = two_classes()
    found = quick(logit(table), y)
    with pytest.warns(UserWarning, match="fitted on scores of model .* given probabilities"):
        found.predict(table)
    shifted = {
        name: logit(own).iloc[np.roll([0, 1, 2], i)] for i, (name, own) in enumerate(table.items())
    }
    with pytest.raises(ValueError, match="different indexes"):
        found.predict(shifted)
    with pytest.raises(ValueError, match=r"are not probabilities, as they run from \S+ to \S+$"):
        quick(table, y).predict(logit(table))


def test_leave_one_out_scores_of_a_weak_model_cannot_give_the_labels_away():
    table, y = two_classes(150, 2)
    share_of_the_others = (y.sum() - y) / 149
    with pytest.raises(ValueError, match=r"'weak' are worse than chance.*leave-one-out"):
        quick(table.assign(weak=share_of_the_others - 1), y, "roc_auc")


def test_values_whose_names_end_like_classes_are_no_logits():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    noise = pd.DataFrame(rng.normal(0, 0.6, (600, 3))).add_prefix("seed_")
    assert quick(noise.add(y, axis=0), y).metric == "rmse"
    assert quick(noise + np.eye(3)[y], y).metric == "log_loss"
