"""How many times faster a compressed model predicts than LightGBM does with the same trees.

Needs the named data sets (see docs/data.md) and LightGBM. The fitted models are kept under --out,
and the times are measured afresh.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import lightgbm
import numpy as np
import pandas as pd
from compression_rivals import LARGE_MODELS, compressed, predict, show, split
from threadpoolctl import threadpool_limits

SETS = ["magic", "adult", "spambase", "satimage", "letter", "diamonds", "house_sales"]
BATCH_ROWS = 10_000
SINGLE_ROWS = 100  # all different, so that the processor cannot learn one row's branches


def as_array(X):
    """Numbers only: a category is its code."""
    codes = {name: X[name].cat.codes.replace(-1, np.nan) for name in X.select_dtypes("category")}
    return np.ascontiguousarray(X.assign(**codes), dtype=float)


def fitted(name, on_arrays, options):
    """A compressed copy of a booster."""
    path = options.out / f"{name}-{options.leaves}-{'array' if on_arrays else 'frame'}"
    if not path.exists():
        data = split(name, 0)
        if on_arrays:
            data = data._replace(training=(as_array(data.training[0]), data.training[1]))
        large = LARGE_MODELS["booster"][not data.n_classes](n_jobs=1, random_state=0)
        small = compressed(large.fit(*data.training), data, 0, max_leaves=options.leaves)
        path.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(small, path)
    return joblib.load(path)


def as_booster(small):
    with TemporaryDirectory() as folder:
        return lightgbm.Booster(model_file=small.export(Path(folder) / "small.txt"))


def inputs(X):
    """Each form of the rows: its name, our table, and LightGBM's, which cannot hold text."""
    array = as_array(X)
    yield "float64", array, array
    yield "float32", array.astype(np.float32), array.astype(np.float32)
    yield "frame", X, X
    if categories := list(X.select_dtypes("category")):
        yield "text", X.astype(dict.fromkeys(categories, "str")).mask(X.isna()), X


def single_rows(X):
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    return [rows[row : row + 1] for row in range(SINGLE_ROWS)]


def seconds(function, tables):
    start = time.perf_counter()
    for table in tables:
        function(table)
    return (time.perf_counter() - start) / len(tables)


def race(ours, our_tables, theirs, their_tables, runs):
    """Median microseconds a call, and the median ratio of runs that were made in turn."""
    times = np.array(
        [[seconds(ours, our_tables), seconds(theirs, their_tables)] for _ in range(runs)]
    )
    our_time, their_time = 1e6 * np.median(times, axis=0)
    return {"ours": our_time, "LightGBM": their_time, "ratio": np.median(times[:, 1] / times[:, 0])}


def measure(name, options):
    data = split(name, 0)
    X = pd.concat([part[0] for part in (data.test, data.validation, data.training)])
    X = X.iloc[np.arange(BATCH_ROWS) % len(X)].reset_index(drop=True)
    for form, our_X, their_X in inputs(X):
        small = fitted(name, isinstance(our_X, np.ndarray), options)
        theirs = partial(as_booster(small).predict, num_threads=1)
        output = predict(small, our_X)
        output = output[:, 1] if data.n_classes == 2 else output
        np.testing.assert_allclose(output, theirs(their_X), rtol=1e-9, atol=1e-12)
        sizes = {
            "batch": ([our_X], [their_X]),
            "one row": (single_rows(our_X), single_rows(their_X)),
        }
        for method in ["predict_proba", "predict"] if data.n_classes else ["predict"]:
            call = "labels" if data.n_classes and method == "predict" else "outputs"
            for size, (our_tables, their_tables) in sizes.items():
                found = race(getattr(small, method), our_tables, theirs, their_tables, options.runs)
                case = {"set": name, "leaves": small.n_leaves_, "form": form}
                yield case | {"call": call, "size": size} | found


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=[*SETS, "quick"], default=SETS)
    parser.add_argument("--leaves", type=int, default=256)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results/predict")
    options = parser.parse_args(arguments)
    with threadpool_limits(1):
        table = pd.DataFrame([row for name in options.sets for row in measure(name, options)])
    outputs, labels = (table[table["call"] == call] for call in ("outputs", "labels"))
    for title, rows, value in [
        ("Our microseconds a call", outputs, "ours"),
        ("LightGBM's microseconds a call", outputs, "LightGBM"),
        ("LightGBM's time over ours, for probabilities or values", outputs, "ratio"),
        ("The same for our labels, against its probabilities", labels, "ratio"),
    ]:
        show(title, rows.pivot_table(value, ["set", "leaves"], ["size", "form"], sort=False), 1)
    return table


if __name__ == "__main__":
    main()
