import gzip

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from evoens.datasets import Dataset, formats, load_dataset

ROWS = [
    [f"{0.25 * i + 1}", str(7 * i % 11), ["red", "blue"][i % 2], ["no", "no", "yes"][i % 3]]
    for i in range(24)
]
HEADER = ["width", "count", "colour", "outcome"]


def table(rows=ROWS, header=HEADER, separator=","):
    return "".join(separator.join(row) + "\n" for row in ([header] if header else []) + rows)


def with_cell(column, value, row=4):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = value
    return table(rows)


@pytest.fixture
def load(tmp_path):
    def load(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_dataset(tmp_path / name, **options)

    return load


def test_a_clean_file_reads_as_pandas_reads_it(load, tmp_path):
    data = load(table())
    expected = pd.read_csv(tmp_path / "data.csv")
    assert data.X.to_dict("list") == expected.drop(columns="outcome").to_dict("list")
    assert data.X.dtypes.tolist() == [float, float, object]
    assert data.y.tolist() == expected["outcome"].tolist()
    assert data.describe() == (
        "data: 24 rows, 2 numeric and 1 text columns; target 'outcome', "
        "2 classes: no (16), yes (8, positive)"
    )


ARFF = """% a comment
@RELATION things
@attribute\twidth integer
@attribute 'the count' numeric
@attribute colour {red, blue} % of the door
@attribute outcome {no,yes}
@data
""" + table(header=None)
KEEL = """@relation things
@attribute outcome{no, yes}
@attribute width real [1.0, 7.0]
@attribute count integer[0,10]
@attribute colour {red, blue}
@attribute unused real
@inputs width, count, colour
@output outcome
@data
""" + table([[row[3], *row[:3], "<null>"] for row in ROWS], None, ", ")
TRANSPOSED = table(
    [[name, *column] for name, column in zip(HEADER, zip(*ROWS, strict=True), strict=True)],
    ["", *(f"sample{i}" for i in range(24))],
)
SAME = {
    "semicolons": (table(separator=";"), {}),
    "tabs": (table(separator="\t"), {}),
    "aligned with spaces": (table(separator="   "), {}),
    "padded": (table(separator=" , "), {}),
    "windows": ("\ufeff" + table().replace("\n", "\r\n"), {}),
    "old mac": (table().replace("\n", "\r"), {}),
    "empty rows": ("\n" + table().replace("yes\n", "yes\n\n,,,\n"), {}),
    "trailing separators": (table().replace("\n", ",\n"), {}),
    "trailing separators below the header": (table([[*row, ""] for row in ROWS]), {}),
    "no header": (table(header=None), {}),
    "target by number": (table(header=None), {"target": 4}),
    "target in another case": (table(), {"target": "OUTCOME"}),
    "title": ("My data\n\n" + table(), {"skip_rows": 2}),
    "decimal comma": (table(separator=";").replace(".", ","), {"decimal": ","}),
    "utf-16": (table().encode("utf-16"), {"encoding": "utf-16"}),
    "gzip": (gzip.compress(table().encode()), {"name": "data.csv.gz"}),
    "arff": (ARFF, {"name": "data.arff"}),
    "keel": (KEEL, {"name": "data.dat"}),
    "transposed": (TRANSPOSED, {"transpose": True}),
    "numbered samples": (TRANSPOSED.replace("sample", ""), {"transpose": True}),
    "dropped": (table([[*row, "x"] for row in ROWS], [*HEADER, "note"]), {"drop": "Note"}),
}


@pytest.mark.parametrize("case", SAME)
def test_another_spelling_of_a_table_gives_the_same_values(load, case):
    content, options = SAME[case]
    assert load(content, **options).fingerprint == load(table()).fingerprint


NUMBERED = [[str(i), *row] for i, row in enumerate(ROWS)]
REFUSED = {
    "title": ("My data\n\n" + table(), "title.*--skip-rows 2"),
    "padded title": ("My data,,,\n" + table(), "title.*--skip-rows 1"),
    "short row": (table() + "1,2,yes\n", "line 26 has 3 fields"),
    "long row": (with_cell(0, "1,5"), "line 6 has 5 fields"),
    "short header": (table(NUMBERED), "line 1 has 4 fields"),
    "row numbers": (table(NUMBERED, ["", *HEADER]), "no name.*--drop '1'"),
    "open quote": (with_cell(2, '"red'), "line 6.*quotation"),
    "stray cell": (with_cell(1, "oops"), "line 6, column 'count'.*--missing 'oops'"),
    "underscore": (with_cell(1, "1_0"), "not a plain number"),
    "decimal comma": (table(separator=";").replace(".", ","), "--decimal ','"),
    "thousands": ("a;b\n" + "1.200;x\n300;y\n" * 3, "may separate thousands"),
    "units": (table([[row[0] + " kg", *row[1:]] for row in ROWS]), "without units"),
    "infinity": (with_cell(0, "-inf"), "line 6.*infinite"),
    "beyond single precision": (with_cell(0, "1e39"), "line 6.*beyond"),
    "empty label": (with_cell(3, ""), "line 6.*target is missing"),
    "marked label": (with_cell(3, "?"), "target is missing"),
    "dash for a label": (with_cell(3, "-"), "looks like a missing label"),
    "label in capitals": (with_cell(3, "Yes"), "'Yes' and 'yes' differ only"),
    "label with a full stop": (with_cell(3, "yes."), "differ only"),
    "header twice": (table() + table(), "cannot tell|not a plain number"),
    "numbers as names": (table(header=["2019", "2020", "colour", "outcome"]), "--header"),
    "positions as names": ("0,1,2\n" + "5,6,0\n7,8,1\n" * 3, "--header"),
    "target twice": (table(header=["a", "b", "y", "y"]), "two columns"),
    "continuous target": (table([row[::-1] for row in ROWS]), "continuous.*--task 'regression'"),
    "one class": (table([[*row[:3], "no"] for row in ROWS]), "single class"),
    "one column": ("a\n1\n2\n", "--separator"),
    "empty": ("", "no rows"),
    "latin-1": (with_cell(2, "crème").encode("latin-1"), "--encoding"),
    "many texts": ("a,y\n" + "".join(f"n{i},{i % 2}\n" for i in range(1001)), "1,000 categories"),
    "many classes": ("a,y\n" + "".join(f"{i},n{i}\n" for i in range(1001)), "1,001 classes"),
    "undeclared value": (ARFF + "1,2,5%,no\n", "not valid ARFF"),
    "short arff row": (ARFF + "1,2%\n", "not valid ARFF"),
    "unclosed values": (ARFF.replace("{no,yes}", "{" + "'a b'," * 60), "values of outcome"),
    "bad libsvm": ("1 1:2 2:3\n0 1:x\n", "not valid libsvm"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_doubtful_file_is_refused_in_one_line(load, case):
    content, message = REFUSED[case]
    with pytest.raises(ValueError, match=message) as error:
        load(content, name="data.txt")
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("cell", "missing"),
    [("?", ()), ("", ()), ("NA", ()), ("NaN", ()), ("oops", "oops"), ("-999.0", [-999])],
)
def test_a_missing_cell_leaves_its_column_numeric(load, cell, missing):
    column = load(with_cell(1, cell), missing=missing).X["count"]
    assert column.dtype == float
    assert np.flatnonzero(column.isna()).tolist() == [4]


def test_a_column_declared_categorical_keeps_its_text(load):
    assert load(with_cell(1, "5more"), categorical="count").X["count"][3:5].tolist() == [
        "10",
        "5more",
    ]


def test_a_regression_target_must_be_numbers(load):
    assert load(table(), task="regression", target="width").y[:2].tolist() == [1, 1.25]
    with pytest.raises(ValueError, match="regression needs numbers"):
        load(table(), task="regression")


def test_libsvm_fills_in_the_zeros(tmp_path):
    X, y = np.array([[0, 1.5, 0], [2, 0, 3], [0, 0, 4]]), np.array([1, -1, 1])
    dump_svmlight_file(X, y, str(tmp_path / "sparse"), zero_based=False, comment="made here")
    assert load_dataset(tmp_path / "sparse").fingerprint == Dataset.from_arrays(X, y).fingerprint


def test_the_size_limit_counts_bytes_after_decompression(load, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 5000)
    with pytest.raises(ValueError, match="over the limit"):
        load(gzip.compress(table(ROWS * 50).encode()), name="data.csv.gz")


def test_damaged_and_foreign_files_are_named_as_such(load):
    with pytest.raises(ValueError, match="cannot read"):
        load(gzip.compress(table().encode())[:-20], name="data.csv.gz")
    with pytest.raises(ValueError, match="a spreadsheet"):
        load(b"PK", name="data.xlsx")
    with pytest.raises(ValueError, match=r"no file or data set 'sonnar'.*sonar"):
        load_dataset("sonnar")


def test_positive_sets_some_classes_against_the_rest(load):
    data = load(table(), target="count", positive=[0, 7])
    assert (data.y == data.positive).tolist() == [row[1] in ("0", "7") for row in ROWS]
    assert load(table(), positive="no").positive == "no"
    with pytest.raises(ValueError, match="no class 'maybe'"):
        load(table(), positive="maybe")


def test_positive_share_drops_the_same_positive_rows_each_time(load):
    data = load(table(), positive_share=0.2)
    assert ((data.y == "yes").sum(), (data.y == "no").sum()) == (4, 16)
    assert data.y.tolist() == [ROWS[int(4 * (width - 1))][3] for width in data.X["width"]]
    assert data.fingerprint == load(table(), positive_share=0.2).fingerprint
    with pytest.raises(ValueError, match=r"to 0\.333"):
        load(table(), positive_share=0.5)


def test_the_fingerprint_changes_with_any_value(load):
    files = [table(), with_cell(0, "9"), with_cell(2, "blue"), with_cell(3, "yes")]
    assert len({load(content).fingerprint for content in files}) == 4


def test_arrays_get_the_checks_of_a_file(load, tmp_path):
    data, frame = load(table()), pd.read_csv(tmp_path / "data.csv")
    y = frame.pop("outcome")
    assert Dataset.from_arrays(frame, y).fingerprint == data.fingerprint
    with pytest.raises(ValueError, match=r"row 24.*missing"):
        Dataset.from_arrays(frame, [*y[:-1], None])
    with pytest.raises(ValueError, match="y must have shape"):
        Dataset.from_arrays(frame, y[1:])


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
