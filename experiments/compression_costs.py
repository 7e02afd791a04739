"""The parts of benchmark_compression.py that measure time, memory and files."""

import functools
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from compression_rivals import compressed, fit_large, show, split
from sklearn.datasets import make_classification
from xgboost import XGBClassifier

from evoens import CompressedClassifier

LATENCY_PROGRAM = """#include <stdio.h>
#include <time.h>
#include "model.h"
int main(void) {
    static float rows[%(rows)d][%(columns)d];
    double out[2], total = 0;
    if (!fread(rows, sizeof rows, 1, stdin)) return 1;
    clock_t start = clock();
    for (int i = 0; i < 200000; i++) {
        model_predict(rows[i %% %(rows)d], out);
        total += out[0];
    }
    printf("%%f %%f", 5.0 * (clock() - start) / CLOCKS_PER_SEC, total);
}
"""


def cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


@functools.cache
def warm_up():
    """Load the compiled kernels, which a process does once."""
    compressed(fit_large("quick", 0, "forest")[0], split("quick", 0), 0, max_leaves=8)


def timing(bench):
    warm_up()
    found = {}
    for name in bench.names:
        forest, fitting = fit_large(name, 0, "forest")
        data, leaves = split(name, 0), min(256, bench.most)
        found[name] = fitting, cpu_seconds(compressed, forest, data, 0, max_leaves=leaves)
    table = pd.DataFrame(found, ["forest", "front"]).T
    table["ratio"] = table["front"] / table["forest"]
    show("CPU-seconds for the front to 256 leaves, and for the forest's fit", table, 1)
    print(f"median: {table['ratio'].median():.1f}")


def large(bench):
    """The peak is the whole process's so far, so it includes the data and any earlier part."""
    warm_up()
    most_rows, found = 600 if bench.options.quick else 500_000, {}
    X, y = make_classification(most_rows, 50, n_informative=20, random_state=0)
    model = XGBClassifier(n_jobs=1).fit(X[: most_rows // 10], y[: most_rows // 10])
    small = CompressedClassifier(model, min(256, bench.most), random_state=0)
    for n in most_rows // 10, most_rows:
        seconds = cpu_seconds(small.fit, X[:n], y[:n])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        found[n] = seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)
    show("Rows of 50 columns, to 256 leaves", pd.DataFrame(found, ["seconds", "peak GB"]).T)


def microseconds(function, calls):
    return (
        min(timeit.repeat(function, number=calls, repeat=3, timer=time.process_time)) / calls * 1e6
    )


def measure_files(small, rows, folder):
    """File sizes in bytes, and the microseconds for one row in each runtime."""
    onnx, header = small.export(folder / "model.onnx"), small.export(folder / "model.h")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx, settings)
    one_row = {session.get_inputs()[0].name: rows[:1]}
    (folder / "main.c").write_text(
        LATENCY_PROGRAM % dict(zip(("rows", "columns"), rows.shape, strict=True))
    )
    subprocess.run(["cc", "-O2", "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    output = subprocess.run(folder / "main", input=rows.tobytes(), capture_output=True, check=True)
    return {
        "leaves": small.n_leaves_,
        "ONNX bytes": onnx.stat().st_size,
        "C bytes": header.stat().st_size,
        "ONNX us": microseconds(lambda: session.run(None, one_row), 2000),
        "C us": float(output.stdout.split()[0]),
    }


def files(bench):
    data, forest = split(bench.example, 0), bench.large(bench.example, 0, "forest")
    whole = compressed(forest, data, 0, max_leaves=min(256, bench.most))
    X = data.test[0]
    rows = np.ascontiguousarray(X, dtype=np.float32)
    with tempfile.TemporaryDirectory() as folder:
        chosen = [small for small in whole.front_ if small.n_leaves_ in (16, 64, 256)]
        found = [measure_files(small, rows, Path(folder)) for small in chosen or [whole]]
    show(f"Files and single-row latency on {bench.example}", pd.DataFrame(found))
    print(f"{whole.summary_.iloc[0]['bytes']:.0f} bytes in the forest's pickle, and", end=" ")
    print(f"{microseconds(lambda: forest.predict_proba(X[:1]), 5):.0f} us in scikit-learn")
