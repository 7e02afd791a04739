"""
Compress a pipeline to a 2 kB ONNX file
=======================================

A pipeline of imputers, an encoder and a random forest predicts which customers leave. It takes
megabytes, and needs Python. Here it becomes an ONNX file of at most 2,000 bytes that reads the
same raw columns, with their text and their gaps.
"""

# %%
# The data and the large model
# ----------------------------
# The customers are generated. They leave more often when they pay much, are new, or have a
# monthly contract.

import os
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from evoens import CompressedClassifier
from evoens.plots import plot_trade_off

rng, n = np.random.default_rng(0), 8000
X = pd.DataFrame(
    {
        "months": rng.integers(1, 72, n),
        "bill": rng.gamma(6, 10, n).round(2),
        "calls": rng.poisson(1.5, n),
        "contract": rng.choice(["monthly", "one year", "two years"], n),
        "region": rng.choice(["north", "east", "south", "west", "islands"], n),
    }
)
risk = (
    (X["bill"] - 60) / 20
    - np.log(X["months"] / 12)
    + (X["contract"] == "monthly") * (1 + 0.7 * X["calls"])
    + X["region"].isin(["islands", "west"])
)
y = np.where(risk + rng.logistic(size=n) > 1, "leaves", "stays")
X["bill"] = X["bill"].mask(rng.random(n) < 0.05)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

preprocessing = make_column_transformer(
    (SimpleImputer(strategy="median"), ["months", "bill", "calls"]),
    (OneHotEncoder(handle_unknown="ignore"), ["contract", "region"]),
)
pipeline = make_pipeline(preprocessing, RandomForestClassifier(min_samples_leaf=5, random_state=0))

# %%
# Compress it
# -----------
# The pipeline is not fitted yet, so evoens can hold rows out and score both models on them. The
# small model that it keeps has learnt from all the rows.

small = CompressedClassifier(pipeline, max_bytes=2000, metric="roc_auc", random_state=0)
small.fit(X_train, y_train)
print(small.summary_[["leaves", "bytes", "bytes_of", "changed", "score", "scored_on"]])

# %%
# The same fit gives every smaller size too. ``small.front_[i]`` is the model of point ``i``.

plot_trade_off(small.front_)
plt.show()

# %%
# Run the file without evoens
# ---------------------------
# The imputer and the encoder are folded into the splits. Since some columns hold text, the file
# has one input for each column.

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    path = small.export(Path(folder) / "churn.onnx")
    print(f"{path.name}: {path.stat().st_size:,} bytes")
    session = onnxruntime.InferenceSession(path.read_bytes())

inputs = {name: X_test[[name]].to_numpy(np.float32) for name in ("months", "bill", "calls")}
inputs |= {name: X_test[[name]].to_numpy(object) for name in ("contract", "region")}
labels, probabilities = session.run(None, inputs)
print("Same labels as in Python:", np.array_equal(labels, small.predict(X_test)))

# %%
# Check on the test rows
# ----------------------
# Neither model, nor any choice above, has seen these.

pipeline.fit(X_train, y_train)
print(f"AUC of the pipeline: {roc_auc_score(y_test, pipeline.predict_proba(X_test)[:, 1]):.3f}")
print(f"AUC of the file:     {roc_auc_score(y_test, probabilities[:, 1]):.3f}")
