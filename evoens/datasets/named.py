"""The data sets that load by name, and where each comes from."""

import os
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path

import numpy as np
import pandas as pd

from evoens._types import Task
from evoens.datasets.cells import Cells
from evoens.datasets.gmm5 import make_gmm5
from evoens.datasets.waveform import make_waveform


@dataclass(frozen=True)
class Named:
    about: str
    shape: tuple[int, int]  # rows and features
    openml: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # OpenML's spelling, and ours
    task: Task = "classification"

    @property
    def summary(self) -> str:
        return f"{self.about}; {self.shape[0]:,} rows, {self.shape[1]:,} features"


BUILT_IN = {
    "cancer": Named("Wisconsin diagnostic breast cancer (built in)", (569, 30)),
    "gmm5": Named("Five Gaussians in two classes, a reconstruction (built in)", (1000, 2)),
    "gmm5_2000": Named("A larger draw of gmm5 (built in)", (2000, 2)),
    "waveform": Named("Breiman's generated waveforms, 3 classes (built in)", (5000, 21)),
}
NAMED: Mapping[str, Named] = BUILT_IN | {
    "australian": Named("Australian credit approval", (690, 14)),
    "breast_wisconsin": Named(
        "Wisconsin original breast cancer", (699, 9), 15, {"benign": "2", "malignant": "4"}
    ),
    "german": Named("German credit, coded as numbers", (1000, 24)),
    "german_categorical": Named("German credit", (1000, 20), 31, {"good": "1", "bad": "2"}),
    "heart": Named("Statlog heart disease", (270, 13), 53),
    "hepatitis": Named("Hepatitis survival", (155, 19), 55, {"DIE": "1", "LIVE": "2"}),
    "hypothyroid": Named("Thyroid disease, 4 classes", (3772, 29), 57),
    "ionosphere": Named("Radar returns from the ionosphere", (351, 34), 59),
    "liver": Named("BUPA liver disorders", (345, 6)),
    "satimage": Named("Landsat ground cover, 6 classes", (6435, 36)),
    "segment": Named("Image segmentation, 7 classes", (2310, 19), 36),
    "sonar": Named("Sonar returns from mines and rocks", (208, 60), 40, {"Mine": "M", "Rock": "R"}),
    "abalone": Named("Rings of abalone shells, regression", (4177, 8), 183, task="regression"),
    "adult": Named("Census income", (48842, 14), 1590),
    "bike": Named("Hourly bicycle rentals, regression", (17379, 12), task="regression"),
    "credit_default": Named("Credit card defaults in Taiwan, a sample", (20000, 23)),
    "diamonds": Named("Prices of diamonds, a sample, regression", (20000, 9), task="regression"),
    "house_sales": Named(
        "House prices in King County, a sample, regression", (20000, 18), task="regression"
    ),
    "letter": Named("Letter recognition, 26 classes", (20000, 16), 6),
    "magic": Named("MAGIC gamma telescope", (19020, 10), 1120),
    "spambase": Named("Spam e-mail", (4601, 57), 44),
    "alon_colon": Named("Colon tumour microarray", (62, 2000)),
    "golub_leukemia": Named("Leukaemia microarray", (72, 2000)),
    "gravier_breast": Named("Breast cancer microarray", (168, 2000)),
    "shipp_lymphoma": Named("Lymphoma microarray", (77, 2000)),
    "singh_prostate": Named("Prostate tumour microarray", (102, 2000)),
}


def locate(name: str) -> Path | Cells:
    """The named set's file under EVOENS_DATA, or else the set itself."""
    if name in BUILT_IN:
        return _built_in(name)
    if folder := os.environ.get("EVOENS_DATA"):
        for pattern in (f"{name}.csv", f"{name}.csv.gz", f"*/{name}.csv", f"*/{name}.csv.gz"):
            if found := sorted(Path(folder).expanduser().glob(pattern)):
                return found[0]
    try:
        return _download(NAMED[name])
    except (OSError, EOFError, HTTPException, ValueError, zlib.error) as error:
        cut = "" if isinstance(error, OSError | ValueError) else ", as the download was cut short"
        state = f"it is {folder!r}, which has none" if folder else "it is not set"
        raise ValueError(
            f"set EVOENS_DATA to a folder that holds {name}.csv, with a header and the target "
            f"last ({state}); OpenML could not supply it{cut}: {' '.join(str(error).split())}"
        ) from None


def _built_in(name: str) -> Cells:
    if name == "cancer":
        from sklearn.datasets import load_breast_cancer  # slow to import

        data = load_breast_cancer()
        frame = pd.DataFrame(data.data, columns=data.feature_names)
        frame["class"] = data.target_names[data.target]
    else:
        generate = make_waveform if name == "waveform" else make_gmm5
        X, y = generate(NAMED[name].shape[0], np.random.default_rng(0))[:2]
        frame = pd.DataFrame({f"x{number}": column for number, column in enumerate(X.T, 1)})
        frame["class"] = y
    return Cells.from_frame(frame)


def _download(entry: Named) -> Cells:
    from sklearn.datasets import fetch_openml

    if entry.openml is None:
        raise ValueError("no copy there is known to hold the same data")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A network error occurred")  # the error follows
        warnings.filterwarnings("ignore", "Invalid cache, redownloading")
        X, y = fetch_openml(  # the default parser fails on numeric labels under pandas 3.1
            data_id=entry.openml, as_frame=True, return_X_y=True, n_retries=1, parser="liac-arff"
        )
    if X.shape != entry.shape:
        raise ValueError(f"data set {entry.openml} has shape {X.shape}, not {entry.shape}")
    cells = Cells.from_frame(X)
    labels = [entry.labels.get(str(label), str(label)) for label in y]
    cells.columns["class"] = np.array(labels, dtype=object)
    return cells
