"""`evoens compress`, from saved models and data files to files that run."""

import joblib
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from runtimes import run
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from evoens.cli import main
from evoens.cli.compress import byte_count


@pytest.fixture
def table(tmp_path, monkeypatch):
    """The model's columns and the target. The file has them in another order, among others."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "net income": rng.normal(size=400),
            "zip": rng.choice(["01", "10", "7"], 400),
            "region": rng.choice(["NA", " EU", "Asia"], 400),
            "plan": rng.choice([3, 10, 40], 400),
            "member": rng.random(400) < 0.5,
        }
    )
    score = X["net income"] + 2 * (X.zip == "10") + 2 * (X.region == "NA") - 2 * (X.plan == 10)
    y = np.where(score > 0.5, "yes", "no")
    saved = X.assign(outcome=y, amount=score, customer=np.arange(400) // 2)
    saved.iloc[:, ::-1].to_csv("data.csv", index=False)
    return X, y


def pipeline():
    encoder = OneHotEncoder(sparse_output=False), ["zip", "region", "plan"]
    steps = make_column_transformer(encoder, remainder="passthrough")
    return make_pipeline(steps, RandomForestClassifier(10, random_state=0))


def save(name, X, y):
    typed = X.astype(dict.fromkeys(["zip", "region", "plan"], "category"))
    if name.endswith(".joblib"):
        joblib.dump(pipeline().fit(X, y), name)
    elif name.endswith(".skops"):
        pytest.importorskip("skops.io").dump(pipeline().fit(X, y), name)
    elif name.endswith(".txt"):
        model = pytest.importorskip("lightgbm").LGBMClassifier(
            n_estimators=30, verbose=-1, n_jobs=1
        )
        model.fit(typed, y, categorical_feature="auto").booster_.save_model(name)
    else:
        options = {"enable_categorical": True, "early_stopping_rounds": 2, "n_jobs": 1}
        model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=15, **options)
        model.fit(typed, y == "yes", eval_set=[(typed, y == "yes")], verbose=False).save_model(name)


def compress(*arguments):
    return main(["compress", *" ".join(arguments).split()])


@pytest.mark.parametrize("name", ["m.joblib", "m.skops", "m.txt", "m.json", "m.ubj"])
def test_each_kind_of_file_gets_the_columns_that_it_was_trained_on(name, table, tmp_path, capsys):
    X, y = table
    save(name, X, y)
    flags = "--max-bytes 1.8k --metric accuracy --groups customer --out small.onnx"
    assert compress(name, "data.csv --target outcome", flags) == 0
    out, err = capsys.readouterr()
    before, after = (line.split() for line in out.splitlines()[1:3])
    accuracy = np.mean(run(tmp_path / "small.onnx", X)[0] == y)
    assert float(before[3]) > 0.94
    assert float(after[3]) == approx(accuracy, abs=1e-3)
    assert accuracy > 0.9
    assert before[2] == f"{(tmp_path / name).stat().st_size:,}"
    assert int(after[2].replace(",", "")) == (tmp_path / "small.onnx").stat().st_size <= 1800
    assert "training rows" in out
    assert ("pickle runs code" in err) == (name == "m.joblib")
    assert len(err.splitlines()) == (name == "m.joblib")


def test_a_regressor_without_names_on_held_out_and_test_rows(table, tmp_path, capsys):
    rows = pd.read_csv("data.csv")[["net income", "plan", "amount"]]
    X, y = rows.to_numpy()[:, :2], rows["amount"]
    joblib.dump(RandomForestRegressor(10, min_samples_leaf=5).fit(X[:150], y[:150]), "m.joblib")
    rows[150:300].to_csv("held.csv", index=False, sep=";", decimal=",")
    rows[300:].to_csv("test.csv", index=False)
    assert compress("m.joblib held.csv --held-out --max-leaves 6 --out m.h") == 0
    assert "held-out rows" in capsys.readouterr().out
    assert compress("m.joblib held.csv --held-out --max-leaves 6 --out m.h --test test.csv") == 0
    errors = run(tmp_path / "m.h", X[300:])[1] - y[300:]
    after = capsys.readouterr().out.splitlines()[2].split()
    assert float(after[3]) == approx(np.mean(errors**2), rel=1e-3)
    assert compress("m.joblib data.csv --target amount") == 2
    assert "--drop" in capsys.readouterr().err


def test_a_file_without_labels_and_the_flags_of_the_two_jobs(table, tmp_path, capsys):
    X, y = table
    save("m.txt", X, y)
    typed = X.astype({"plan": "category"})
    X.to_csv("bare.csv", index=False)
    assert compress("m.txt bare.csv --max-leaves 6 --out m.h --test bare.csv") == 0
    out = capsys.readouterr().out
    changed = np.mean(
        (run(tmp_path / "m.h", X)[0] == "1") != (run(tmp_path / "m.txt", typed)[1] > 0.5)
    )
    assert "fidelity" in out
    assert f"changes {changed:.1%} of the decisions" in out
    assert compress("m.txt bare.csv --use-labels") == 2
    assert "needs a target column" in capsys.readouterr().err
    arguments = "m.txt data.csv --target outcome --max-leaves 8 --out m.h --use-labels --falling"
    assert main(["compress", *arguments.split(), "net income"]) == 0
    low, high = (run(tmp_path / "m.h", X.assign(**{"net income": v}))[1][:, 1] for v in (-1, 1))
    assert (high <= low).all()


def test_text_among_numbers_is_refused_with_its_line(table, capsys):
    save("m.joblib", *table)
    rows = pd.read_csv("data.csv", dtype=str, keep_default_na=False).rename(columns=str.upper)
    rows.loc[5, "NET INCOME"] = "#DIV/0!"
    rows.to_csv("data.csv", index=False)
    assert compress("m.joblib data.csv --target outcome") == 2
    assert "line 7, column 'NET INCOME'" in capsys.readouterr().err


class Foreign(LogisticRegression):
    pass


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("m.txt data.csv --target outcome --max-bytes 50", "--max-bytes 50 cannot be met"),
        ("m.txt data.csv --target plan", "one of the model's inputs"),
        ("m.txt data.csv --target outcome --drop zip", "needs the columns 'zip'"),
        ("m.txt data.csv --target outcome --metric r2", "does not apply"),
        ("m.txt data.csv --out m.txt", "would overwrite"),
        ("m.txt data.csv --out small.pmml", ".onnx"),
        ("m.txt data.csv --out nowhere/small.h", "no folder"),
        ("absent.json data.csv", "no model file"),
        ("data.csv m.txt", "must end in"),
        ("cut.txt data.csv", "not a whole LightGBM model"),
        ("torn.txt data.csv", "cannot read a model"),
        ("cut.json data.csv", "cannot read a model"),
        ("cut.joblib data.csv", "cannot read a model"),
        ("unfitted.joblib data.csv", "not fitted"),
        ("dict.joblib data.csv", "holds a dict"),
        ("foreign.skops data.csv", "--trust test_cli_compress.Foreign"),
    ],
)
def test_a_failure_is_explained_and_changes_no_file(arguments, words, table, tmp_path, capsys):
    save("m.txt", *table)
    for suffix in ("txt", "json", "joblib"):
        (tmp_path / f"cut.{suffix}").write_bytes((tmp_path / "m.txt").read_bytes()[:2000])
    (tmp_path / "torn.txt").write_text((tmp_path / "m.txt").read_text().replace("leaf_value", "x"))
    joblib.dump(pipeline(), "unfitted.joblib")
    joblib.dump({}, "dict.joblib")
    if "skops" in arguments:
        pytest.importorskip("skops.io").dump(Foreign(), "foreign.skops")
    (tmp_path / "model.onnx").write_text("old")
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert compress(arguments) == 2
    assert words in capsys.readouterr().err.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_sizes_are_read_in_common_spellings():
    texts = "900", "20k", "20 kB", "64KiB", "1.5M", "1.001k"
    assert list(map(byte_count, texts)) == [900, 20_000, 20_000, 65_536, 1_500_000, 1001]


def test_format_names_the_output_or_the_data(table, tmp_path, capsys):
    save("m.txt", *table)
    (tmp_path / "data.csv").rename(tmp_path / "data.log")
    flags = "--target outcome --format embedded --format csv --max-bytes 400"
    assert compress("m.txt data.log", flags) == 0
    titles, before, after = capsys.readouterr().out.splitlines()[:3]
    assert "file bytes  flash bytes" in titles
    file, flash = (int(size.replace(",", "")) for size in after.split()[2:4])
    assert (before.split()[3], file) == ("-", (tmp_path / "model.h").stat().st_size)
    assert 380 < flash <= 400
    assert "model_table" in (tmp_path / "model.h").read_text()
    assert compress("m.txt data.log --format embeded") == 2
    assert "embedded" in capsys.readouterr().err
    assert compress("m.txt data.log --target outcome --format csv --max-leaves 4 --out m.sql") == 0
    assert "CASE" in (tmp_path / "m.sql").read_text()
