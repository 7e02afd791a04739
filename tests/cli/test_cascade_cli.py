import numpy as np
import pandas as pd
import pytest
from cascadekit import COSTS, as_answers, ladder
from pytest import approx

from evoens import cascade
from evoens.blending import Cascade
from evoens.cli import main

OWN, Y = ladder(600)
NAMES = np.array(["cat", "dog", "eel"])
LABELS, CONFIDENCE = as_answers(OWN)
FIT = [
    "--costs",
    ",".join(f"{n}={c}" for n, c in COSTS.items()),
    "--max-cost",
    "12",
    "--folds",
    "0",
]
SETTINGS = {"costs": COSTS, "max_cost": 12, "folds": 0, "random_state": 0}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.Series(NAMES[Y], name="animal").to_csv("truth.csv", index_label="id")


def write(name, columns, rows=slice(None)):
    pd.DataFrame(columns).loc[rows].to_csv(name, index_label="id")
    return name


def test_it_finds_what_python_does_and_applies_it_to_a_file_with_gaps(capsys):
    def columns(models):
        return {f"{n}_{c}": own[:, i] for n, own in models.items() for i, c in enumerate(NAMES)}

    expected = cascade(OWN, NAMES[Y], **SETTINGS)
    called = expected.called(OWN)
    write("new.csv", columns({n: np.where(called[[n]], own, np.nan) for n, own in OWN.items()}))
    fit = ["cascade", write("oof.csv", columns(OWN)), "--truth", "truth.csv", *FIT]
    assert main([*fit, "--test", "new.csv", "--plot", "front.png"]) == 0
    assert str(expected).split("\n\n")[0] in capsys.readouterr().out
    written = pd.read_csv("cascaded.csv")
    assert written.filter(like="prediction").to_numpy() == approx(expected.predict(OWN))
    assert written["label"].tolist() == expected.predict_labels(OWN).tolist()
    assert written["cost"].to_numpy() == approx((called @ expected.costs).to_numpy())


def test_a_file_for_each_service_need_hold_only_the_rows_that_reach_it(capsys):
    answers = {n: {"animal": NAMES[LABELS[n]], "confidence": CONFIDENCE[n]} for n in COSTS}
    files = [write(f"{name}_oof.csv", own) for name, own in answers.items()]
    assert main(["cascade", *files, "--truth", "truth.csv", *FIT]) == 0
    found, texts = Cascade.load("cascade.json"), {n: NAMES[own] for n, own in LABELS.items()}
    called = found.called(texts, CONFIDENCE)
    tests = [write(f"{n}_test.csv", answers[n], called[n]) for n in found.stages.index[::-1]]
    assert main(["cascade", "--weights", "cascade.json", "--test", *tests]) == 0
    assert pd.read_csv("cascaded.csv")["label"].tolist() == [
        *found.predict_labels(texts, CONFIDENCE)
    ]

    second = found.stages.index[1]
    assert main(["cascade", "--weights", "cascade.json", "--test", tests[-1]]) == 2
    said = capsys.readouterr().err
    assert f"{second!r} is missing for {called[second].sum()} of the rows that reach it" in said
    assert f"the first being row {called[second].idxmax()}" in said


def test_one_table_and_an_npz_file_hold_labels_and_confidences_alike(capsys):
    table = LABELS | {f"{name}_confidence": own for name, own in CONFIDENCE.items()} | {"y": Y}
    assert (
        main(["cascade", write("all.csv", table), "--target", "y", *FIT, "--save", "a.json"]) == 0
    )
    arrays = {"predictions": [*LABELS.values()], "confidence": [*CONFIDENCE.values()]}
    np.savez("pool.npz", y=Y, names=list(COSTS), costs=[*COSTS.values()], **arrays)
    assert main(["cascade", "pool.npz", *FIT[2:], "--save", "b.json"]) == 0
    from_table, from_arrays = (
        Cascade.load(f).predict(LABELS, CONFIDENCE) for f in ("a.json", "b.json")
    )
    assert from_table == approx(from_arrays)
    for command in "blend", "compare":
        assert main([command, "pool.npz"]) == 2
        assert "only a cascade can combine" in capsys.readouterr().err


def test_padded_labels_match_and_a_dropped_model_takes_its_confidence_along():
    table = {name: [f"{label:02}" for label in own] for name, own in (LABELS | {"y": Y}).items()}
    write("all.csv", table | {f"{name}_confidence": own for name, own in CONFIDENCE.items()})
    assert main(["cascade", "all.csv", "--target", "y", "--drop", "small", *FIT]) == 0
    assert list(Cascade.load("cascade.json").costs.index) == ["tiny", "large", "huge"]


def test_a_saved_cascade_takes_no_new_limit(capsys):
    assert main(["cascade", "--weights", "c.json", "--test", "t.csv", "--max-cost", "2"]) == 2
    assert "limits are for a fit" in capsys.readouterr().err


def test_labels_with_no_confidence_and_values_are_refused(capsys):
    assert main(["cascade", write("a.csv", LABELS | {"y": Y}), "--target", "y"]) == 2
    assert "in a column tiny_confidence" in capsys.readouterr().err
    assert main(["cascade", write("b.csv", CONFIDENCE), "--target", "small"]) == 2
    assert "not for regression" in capsys.readouterr().err
