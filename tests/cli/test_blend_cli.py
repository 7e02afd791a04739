import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, logit, softmax

from evoens import blend
from evoens.blending import Blend
from evoens.cli import main

MODELS = ["forest", "linear", "knn"]
QUICK = ["--folds", "0"]


def run(*arguments):
    return main(["blend", *" ".join(arguments).split()])


def saved(path="blend.json"):
    return json.loads(Path(path).read_text())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The same predictions in one file and in three, each with its rows in another order."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    signal = rng.normal(size=260)
    table = pd.DataFrame({name: expit(signal + rng.normal(0, 0.8, 260)) for name in MODELS})
    table.index = pd.Index([f"{i:04}" for i in rng.permutation(260)], name="id")
    y = pd.Series(np.where(rng.random(260) < expit(2 * signal), "yes", "no"), table.index, name="y")
    y[:200].to_csv("truth.csv")
    for part, rows in ("oof", table[:200].sample(frac=1, random_state=0)), ("test", table[200:]):
        rows.to_csv(f"{part}.csv")
        for seed, name in enumerate(MODELS):
            own = rows[name].sample(frac=1, random_state=seed) if seed else rows[name]
            own.rename("y").to_csv(f"{name}_{part}.csv")
    return table[:200], y[:200], table[200:]


@pytest.mark.parametrize(
    ("oof", "test"),
    [
        ("oof.csv", "test.csv"),
        (
            "forest_oof.csv linear_oof.csv knn_oof.csv",
            "forest_test.csv knn_test.csv linear_test.csv",
        ),
        ("forest_oof.csv linear_oof.csv knn=knn_oof.csv", "test.csv"),
    ],
)
def test_files_are_joined_on_ids_and_the_test_rows_keep_their_order(files, capsys, oof, test):
    table, y, new = files
    assert run(oof, "--truth truth.csv --metric roc_auc --plot front.png --test", test) == 0
    expected = blend(table, y, "roc_auc", random_state=0)
    assert saved()["weights"] == approx(expected.weights.to_dict())
    blended = pd.read_csv("blended.csv", dtype={"id": str})
    assert blended["id"].tolist() == new.index.tolist()
    assert blended["prediction"].to_numpy() == approx((new @ expected.weights).to_numpy())
    printed = capsys.readouterr()
    assert all(word in printed.out for word in ("forest", "hill climbing", "cross-validated"))
    assert not printed.err
    assert Path("front.png").read_bytes().startswith(b"\x89PNG")


def test_saved_weights_apply_later_and_need_only_the_kept_models(files):
    _, _, new = files
    Path("costs.csv").write_text("model,seconds\nforest,5\nlinear,1\nknn,1\n")
    assert run("oof.csv --truth truth.csv --metric f1 --costs costs.csv --max-cost 2", *QUICK) == 0
    assert saved()["weights"]["forest"] == 0
    new.assign(forest="").to_csv("test.csv")
    assert run("--weights blend.json --test test.csv --out later.parquet") == 0
    later, expected = pd.read_parquet("later.parquet"), new @ pd.Series(saved()["weights"])
    assert later["prediction"].to_numpy() == approx(expected.to_numpy())
    assert ((later["label"] == "yes") == (expected > saved()["threshold"]).to_numpy()).all()


def test_one_file_can_hold_the_true_values_groups_and_weights(files):
    table, y, _ = files
    extras = {"who": np.arange(200) // 4, "much": 1.0 + np.arange(200) % 3}
    table.assign(y=y, fold=1, **extras).to_csv("all.csv", index=False)
    flags = (
        "--target y --groups who --sample-weight much --drop fold --costs forest=1,linear=2,knn=3"
    )
    assert run("all.csv", flags, *QUICK) == 0
    given = {"sample_weight": extras["much"], "groups": extras["who"]}
    expected = blend(table, y, **given, folds=0, random_state=0)
    assert saved()["weights"] == approx(expected.weights.to_dict())


def test_several_classes_are_matched_by_heading():
    rng = np.random.default_rng(0)
    y, ids = rng.integers(3, size=90), pd.RangeIndex(90, name="row")
    models = {name: softmax(np.eye(3)[y] + rng.normal(size=(90, 3)), axis=1) for name in "ab"}
    pd.Series(y, ids, name="y").to_csv("truth.csv")
    pd.DataFrame(models["a"], ids).to_csv("a.csv")
    pd.DataFrame(models["b"], ids).add_prefix("p_").iloc[::-1, ::-1].to_csv("b.csv")
    assert run("a.csv b.csv --truth truth.csv --test a.csv b.csv --form mean", *QUICK) == 0
    expected = sum(saved()["weights"][name] * own for name, own in models.items())
    blended = pd.read_csv("blended.csv")
    assert blended.filter(like="prediction_").to_numpy() == approx(expected)
    assert blended["label"].tolist() == expected.argmax(axis=1).tolist()


def test_a_stack_of_logits_is_printed_saved_and_applied_later(files, capsys):
    table, y, new = files
    for name, rows in ("oof", table), ("test", new):
        (logit(rows) / 2).to_csv(f"{name}.csv")
    assert run("oof.csv --truth truth.csv") == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("A stack", "offset", "softmax", "sigmoid"))
    assert run("--weights blend.json --test test.csv") == 0
    expected = blend(logit(table) / 2, y, random_state=0).predict(logit(new) / 2)
    assert pd.read_csv("blended.csv")["prediction"].to_numpy() == approx(expected)


def test_a_models_two_logits_count_by_their_difference(files):
    table, y, _ = files
    shared = np.random.default_rng(0).normal(0, 5, len(y))
    pd.DataFrame({"no": shared, "yes": shared + logit(table["knn"])}).to_csv("net.csv")
    assert run("net.csv forest_oof.csv --truth truth.csv", *QUICK) == 0
    expected = blend(table[["knn", "forest"]], y, folds=0, random_state=0).weights
    assert list(saved()["weights"].values()) == approx(expected.tolist())


def test_a_last_row_of_totals_is_refused(files, capsys):
    table = 10 * files[0].round(3)
    table.loc["Total"] = table.sum().round(1)
    table.to_csv("r.csv")
    assert run("r.csv --target knn", *QUICK) == 2
    assert "line 202, column 'knn': this row holds the totals" in capsys.readouterr().err


def test_whole_numbers_can_be_a_regression_target():
    rng = np.random.default_rng(0)
    y = rng.integers(100, size=80)
    pd.DataFrame({"a": y + rng.normal(0, 9, 80), "b": y + rng.normal(0, 9, 80), "y": y}).to_csv(
        "r.csv"
    )
    assert run("r.csv --target y", *QUICK) == 0
    assert (saved()["metric"], saved()["classes"]) == ("rmse", None)


def edit(change):
    lines = Path("knn_oof.csv").read_text().splitlines()
    change(lines)
    Path("knn_oof.csv").write_text("\n".join(lines))


FAULTS = {
    "missing id": (
        lambda rows: rows.__setitem__(3, ",0.5"),
        "line 4, column 'id': the id is missing",
    ),
    "repeated id": (lambda rows: rows.append(rows[1]), "line 202, column 'id': the id '"),
    "other id": (lambda rows: rows.__setitem__(3, "7,0.5"), "different ids from truth.csv"),
    "short": (lambda rows: rows.pop(), "has 199 rows where truth.csv has 200"),
    "long": (lambda rows: rows.append("x,0.5"), "1 extra ids ('x')"),
    "hole": (
        lambda rows: rows.__setitem__(3, rows[3][:5]),
        "line 4, column 'y': the prediction is m",
    ),
    "word": (
        lambda rows: rows.__setitem__(3, rows[3][:5] + "oops"),
        "'oops' is not a plain number",
    ),
    "no id": (lambda rows: rows.__setitem__(0, "row,y"), "--id: no column 'id'"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_file_and_nothing_is_written(capsys, fault):
    change, message = FAULTS[fault]
    edit(change)
    Path("blend.json").write_text("earlier")
    assert run("forest_oof.csv knn_oof.csv --truth truth.csv") == 2
    error = capsys.readouterr().err
    assert ("knn_oof.csv" in error, message in error, error.count("\n")) == (True, True, 1), error
    assert Path("blend.json").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bare.csv --truth truth.csv", "no column 'id'"),
        ("bare.csv --truth bare.csv", "never matched by their order"),
        ("oof.csv", "--truth"),
        ("oof.csv --truth truth.csv --save oof.csv", "would overwrite"),
        ("oof.csv --truth truth.csv --test test.csv --out nowhere/x.csv", "no folder"),
        ("oof.csv --truth truth.csv --max-cost 1", "needs --costs"),
        ("oof.csv oof.csv --truth truth.csv", "two files hold a model called 'forest'"),
        ("oof.csv --truth truth.csv --folds 0 --test knn_test.csv", "no predictions of 'forest'"),
        ("--weights truth.csv --test test.csv", "does not hold a blend's weights"),
    ],
)
def test_a_mistaken_command_is_named(files, capsys, arguments, message):
    files[0].to_csv("bare.csv", index=False)
    assert run(arguments) == 2
    assert message in capsys.readouterr().err


def test_a_leak_gets_a_warning(files, capsys):
    table, y, _ = files
    table.assign(leak=0.05 + 0.9 * (y == "yes")).to_csv("oof.csv")
    assert run("oof.csv --truth truth.csv", *QUICK) == 0
    assert "warning: the predictions of 'leak' score suspiciously" in capsys.readouterr().err


def with_ids(table, ids, name="id"):
    table[: len(ids)].set_axis(pd.Index(ids, name=name)).to_csv("test.csv")


def test_ids_stay_the_same_text_and_are_never_formulas_in_a_workbook(files):
    ids = ["007", "12345678901234567890", "NA", "1e5", "-3", "-2.5e-07", "+1", "-", "a=b"]
    with_ids(files[2], ids)
    assert run("oof.csv --truth truth.csv --test test.csv", *QUICK) == 0
    assert [line.split(",")[0] for line in Path("blended.csv").read_text().split()[1:]] == ids
    with_ids(files[2], ids := ["=1+1", *ids])
    assert run("--weights blend.json --test test.csv --out blended.xlsx") == 0
    cells = openpyxl.load_workbook("blended.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ids]


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=A1", "a;=A1", "a;+A1", "a;@A1", "\uff1dA1"]
)
@pytest.mark.parametrize("place", ["id", "header", "label"])
def test_a_formula_is_refused_before_the_search(files, capsys, monkeypatch, place, text):
    monkeypatch.setattr("evoens.blending.blend", None)
    table, y, new = files
    name = text.strip() if place == "header" else "id"
    table.assign(y=y.replace("no", text if place == "label" else "no")).rename_axis(name).to_csv(
        "oof.csv"
    )
    with_ids(new, ["a", text if place == "id" else "b"], name)
    out = "out.tsv" if place == "label" else "out.csv"
    assert run("oof.csv --target y --separator , --metric f1 --test test.csv --out", out) == 2
    assert "as a formula" in (error := capsys.readouterr().err)
    assert ".xlsx or .parquet" in error


def test_the_labels_of_saved_weights_are_no_formulas_either(capsys):
    Blend(pd.Series({"knn": 1.0}), "f1", np.array(["=A1", "yes"]), 0.5).save("blend.json")
    assert run("--weights blend.json --test test.csv") == 2
    assert "'=A1'" in capsys.readouterr().err
    assert not Path("blended.csv").exists()


def test_a_run_that_fails_at_its_last_step_replaces_nothing(files, capsys):
    with_ids(files[2], ["a", "bell\a"])
    outputs = [Path(name) for name in ("blend.json", "front.svg", "out.xlsx")]
    for path in outputs:
        path.write_text("earlier")
    flags = "--plot front.svg --test test.csv --out out.xlsx"
    assert run("oof.csv --truth truth.csv", flags, *QUICK) == 2
    assert [path.read_text() for path in outputs] == ["earlier"] * 3
    assert "Wrote" not in capsys.readouterr().out


def test_the_column_that_is_taken_for_the_truth_is_named(files, capsys):
    truth = files[1].to_frame().assign(later=["unknown", "known"] * 100)
    truth.to_csv("truth.csv")
    assert run("oof.csv --truth truth.csv --categorical later", *QUICK) == 0
    assert "true values are column 'later' of truth.csv" in capsys.readouterr().out
    truth.assign(fold=np.arange(200) % 5).to_csv("truth.csv")
    assert run("oof.csv --truth truth.csv") == 2
    assert "true values are column 'fold' of truth.csv" in capsys.readouterr().err


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_an_npz_file_gives_its_predictions_truth_names_and_costs(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=90) if n_classes else rng.normal(size=90)
    predictions = y + rng.normal(size=(3, 90))
    if n_classes:
        predictions = softmax(np.eye(n_classes)[y] + rng.normal(size=(3, 90, n_classes)), axis=2)
    np.savez("oof.npz", predictions=predictions, y=y, names=MODELS, costs=[9, 1, 1], fold=y * 0)
    np.savez("test.npz", predictions=predictions[::-1, :5], names=MODELS[::-1])
    assert run("oof.npz --max-cost 2 --test test.npz --form mean", *QUICK) == 0
    weights = saved()["weights"]
    assert (list(weights), weights["forest"]) == (MODELS, 0)
    expected = np.tensordot(list(weights.values()), predictions[:, :5], 1)
    blended = pd.read_csv("blended.csv", index_col="row").filter(like="prediction")
    assert blended.squeeze().to_numpy() == approx(expected[:, 1] if n_classes == 2 else expected)


def test_a_quantile_metric_takes_its_level(capsys):
    y = np.random.default_rng(0).normal(size=200)
    pd.DataFrame({"low": y * 0 - 3, "high": y * 0 + 3, "y": y}).to_csv("r.csv", index=False)
    assert run("r.csv --target y --metric quantile@0.9 --form mean", *QUICK) == 0
    assert 6 * saved()["weights"]["high"] - 3 == approx(np.quantile(y, 0.9), abs=0.15)
    assert saved()["metric"] == "quantile@0.9"


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--drop laek", "--drop: no column 'laek'"), ("--costs knn=1,knn=9", "a model twice")],
)
def test_a_name_that_would_be_passed_over_is_refused(files, capsys, flags, message):
    assert run("oof.csv --truth truth.csv", flags, *QUICK) == 2
    assert message in capsys.readouterr().err
