"""Predictions of an exported file, from the real runtime of its format and without evoens."""

import json
import os
import subprocess

import numpy as np
import pandas as pd

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
GCC = ["gcc", "-std=c99", *STRICT]


def is_text(column):
    return any(isinstance(value, str) for value in column.dropna())


def as_float32(values):
    with np.errstate(over="ignore"):
        return np.asarray(values.astype(float), dtype=np.float32)


def with_category_dtypes(X):
    return X.astype({name: "category" for name in X if is_text(X[name])})


def as_text(column):
    return np.array([["" if pd.isna(value) else str(value)] for value in column], dtype=object)


def onnx_feed(file, X):
    """The rows as the inputs that a loaded ONNX file declares."""
    import onnx

    types = {given.name: given.type.tensor_type.elem_type for given in file.graph.input}
    if types == {"X": onnx.TensorProto.FLOAT}:
        return {"X": as_float32(X)}
    assert list(types) == list(X)
    return {
        name: as_text(X[name]) if kind == onnx.TensorProto.STRING else as_float32(X[[name]])
        for name, kind in types.items()
    }


def run_onnx(path, X):
    import onnx
    import onnxruntime

    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options)
    outputs = session.run(None, onnx_feed(onnx.load(path), X))
    return (None, outputs[0][:, 0]) if len(outputs) == 1 else tuple(outputs)


def c_string(text):
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'


def run_c_main(path, body, stdin=b"", compiler=GCC):
    source, program = path.with_name("main.c"), path.with_name("main")
    source.write_text(
        f'#include "{path.name}"\n#include "{path.name}"\n#include <stdio.h>\n'
        f"int main(void) {{\n{body}\nreturn 0; }}\n"
    )
    subprocess.run([*compiler, source, "-o", program], check=True)  # without -lm
    return subprocess.run([program], input=stdin, capture_output=True, check=True).stdout


def run_c(path, X, compiler=GCC):
    """Text columns reach the program as places in a list of strings."""
    X, look_ups = X.copy(), ""
    for i, name in enumerate(X):
        if is_text(X[name]):
            places, texts = pd.factorize(X[name])
            X[name] = places + 1
            look_ups += f"{{ const char *t[] = {{0, {', '.join(map(c_string, texts))}}};"
            look_ups += f" x[{i}] = model_code({i}, t[(int)x[{i}]]); }}\n"
    classifies = "MODEL_CLASSES" in path.read_text()
    show = 'printf("%.17g\\n", model_predict(x));'
    if classifies:
        show = """double p[MODEL_CLASSES]; int best = model_predict(x, p);
            for (int i = 0; i < MODEL_CLASSES; i++) printf("%.17g ", p[i]);
            puts(model_class_name(best));
            float gap = (float)(p[best] - p[model_label(x)]);  /* floats may part a near tie */
            if (model_label(x) != best && (gap > 1e-5f || gap < -1e-5f)) return 1;"""
    body = f"float x[MODEL_COLUMNS]; while (fread(x, sizeof x, 1, stdin)) {{ {look_ups} {show} }}"
    lines = run_c_main(path, body, as_float32(X).tobytes(), compiler).decode().splitlines()
    cells = np.array([line.split() for line in lines])
    return (
        (cells[:, -1], cells[:, :-1].astype(float))
        if classifies
        else (None, cells[:, 0].astype(float))
    )


def labelled(output, classes):
    if classes is None:
        return None, output
    output = np.column_stack([1 - output, output]) if output.ndim == 1 else output
    return np.array(json.loads(classes))[output.argmax(axis=1)], output


def run_lightgbm(path, X):
    import lightgbm

    lines = path.read_text("utf-8").split("\n")
    classes = next((line[8:] for line in lines if line.startswith("classes=")), None)
    return labelled(lightgbm.Booster(model_file=path).predict(with_category_dtypes(X)), classes)


def run_xgboost(path, X):
    """XGBoost refuses a category that it does not know, so those are passed as missing."""
    import xgboost

    booster, X = xgboost.Booster(model_file=path), with_category_dtypes(X)
    if '"cats":' in path.read_text("utf-8") and len(X.select_dtypes("category").columns):
        for name, known in booster.get_categories(export_to_arrow=True).to_arrow():
            if X[name].dtype == "category" and known is None:  # which the model does not read
                X[name] = np.nan
            elif X[name].dtype == "category":
                backwards = np.sort(known.to_numpy(zero_copy_only=False))[::-1].copy()
                X[name] = X[name].cat.set_categories(backwards)
    return labelled(booster.inplace_predict(X), booster.attr("classes"))


RUNTIMES = {".onnx": run_onnx, ".h": run_c, ".txt": run_lightgbm, ".json": run_xgboost}


def run(path, X):
    """The labels (None for regression), and the probabilities or values."""
    return RUNTIMES[path.suffix](path, pd.DataFrame(X))
