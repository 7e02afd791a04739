"""Advice names only options that exist where it is shown, and spells them as they are written."""

import re
import shlex
import tomllib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from evoens import blend
from evoens.cli import main
from evoens.datasets import Dataset, load_dataset

ROWS = [
    [f"{i * 7 % 10 / 10 + 0.05:.2f}", f"{i % 4 / 4:.2f}", ["no", "yes"][i % 2]] for i in range(40)
]


def text(cell=None, column=0, header="a,b,y", rows=ROWS):
    rows = [list(row) for row in rows]
    if cell is not None:
        rows[3][column] = cell
    return "\n".join([header, *map(",".join, rows)])


FAULTY = {
    "stray": text("#DIV/0!"),
    "infinite": text("-inf"),
    "comma": text('"0,5"'),
    "long row": text("0,5"),
    "no label": text("", 2),
    "doubtful label": text("unknown", 2),
    "two spellings": text("Yes", 2),
    "one class": text(rows=[[*row[:2], "yes"] for row in ROWS]),
    "short header": text(header="b,y"),
    "one column": "a\n1\n2",
    "quote": text('"1'),
    "nul": "\0" + text(),
}
COMMANDS = {
    "blend": ["d.csv", "--target", "y"],
    "compress": ["m.joblib", "d.csv", "--out", "m.h"],
    "compare": ["d.csv"],
    "run": ["study.toml"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.DataFrame({"a": [0.0, 1.0], "b": [0.0, 0.0]})
    joblib.dump(LogisticRegression().fit(X, ["no", "yes"]), "m.joblib")
    Path("study.toml").write_text('datasets = ["d.csv"]')


def complaint(capsys, *arguments):
    assert main(list(arguments)) == 2
    return capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_advises_only_its_own_flags(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    for fault, content in FAULTY.items():
        if (command, fault) != ("compress", "one class"):  # which does a copy no harm
            Path("d.csv").write_text(content)
            message = complaint(capsys, command, *COMMANDS[command])
            assert set(re.findall(r"--[a-z-]+", message)) <= flags, message
            assert not re.search(r"\b(?<!-)[a-z_]+=", message), message


@pytest.mark.parametrize("fault", FAULTY)
def test_python_advises_only_keywords_that_load_dataset_takes(fault):
    Path("d.csv").write_text(FAULTY[fault])
    with pytest.raises(ValueError, match=r"^(?!.*--)") as error:
        load_dataset("d.csv")
    assert set(re.findall(r"(\w+)=", str(error.value))) <= set(load_dataset.__kwdefaults__)


def test_advice_can_be_pasted_where_it_is_shown(capsys):
    Path("d.csv").write_text(text("-no value"))
    flag = re.search(r"no value pass (.*?);", complaint(capsys, "compare", "d.csv"))[1]
    assert shlex.split(flag) == ["--missing=-no value"]
    key = re.search(r"no value pass (.*?);", complaint(capsys, "run", "study.toml"))[1]
    assert tomllib.loads(key) == {"missing": "-no value"}
    Path("d.csv").write_text(text(header="1,2,y"))
    assert "--header or --no-header" in complaint(capsys, "compare", "d.csv")
    assert "header = true or header = false" in complaint(capsys, "run", "study.toml")


@pytest.mark.parametrize(
    ("call", "ending"),
    [
        (lambda: Dataset.from_arrays([[np.inf], [1]], [0, 1]), "correct it$"),
        (lambda: Dataset.from_arrays([[0], [1]], [0.5, 1.5]), "task='regression'$"),
        (lambda: Dataset.from_predictions(np.full((2, 4, 3), 1 / 3), [0, 1, 0, 1]), "has 3$"),
        (lambda: blend(np.full((2, 4, 3), 1 / 3), [0, 1, 0, 1]), "classes=$"),
        (lambda: blend(np.full((2, 4), 0.5), [0, 1, 0, 1], costs={"a": 1}), "their order$"),
    ],
)
def test_a_function_does_not_advise_the_options_of_one_that_it_calls(call, ending):
    with pytest.raises(ValueError, match=ending):
        call()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("blend d.csv --target y --costs a=1,b=2 --max-cost 0.5", "--max-cost 0.5 is below"),
        ("blend d.csv --target y --sample-weight z", "--sample-weight: no column"),
        ("blend d.csv --target y --costs study.toml", "no rows of data"),
        ("compress m.joblib d.csv --out m.h --rising z", "--rising or --falling names 'z'"),
        ("compress m.joblib d.csv --out m.h --weights z", "--weights: no column"),
    ],
)
def test_the_librarys_own_options_are_spelt_as_flags(arguments, words, capsys):
    Path("d.csv").write_text(text())
    assert words in complaint(capsys, *arguments.split())
