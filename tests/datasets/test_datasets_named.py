import hashlib
import io
import json
import os
from http.client import IncompleteRead
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from evoens.datasets import NAMED, load_dataset, make_gmm5

FOLDER = os.environ.get("EVOENS_DATA")
needs_data = pytest.mark.skipif(not FOLDER, reason="EVOENS_DATA is not set")


def test_gmm5_gives_the_posterior_of_its_mixture():
    X, y, posterior = make_gmm5(50_000, random_state=0)

    def density(*components):
        return sum(share * multivariate_normal(mean, 0.03).pdf(X) for mean, share in components)

    zero = density(((1, 1), 0.16), ((-0.7, 0.3), 0.17), ((0.3, 0.3), 0.17))
    one = density(((-0.3, 0.7), 0.25), ((0.4, 0.7), 0.25))
    assert np.allclose(posterior, one / (zero + one))
    assert np.mean((posterior > 0.5) != y) == pytest.approx(0.083, abs=0.005)


@pytest.fixture
def openml(monkeypatch, tmp_path):
    """Stands in for the network: answers from the dict it returns, by the end of the URL."""
    pages = {}

    class Response(io.BytesIO):
        def info(self):
            return {}

    class CutResponse(Response):
        def read(self, *args):
            raise IncompleteRead(b"@rel")

    def urlopen(request, *args, **kwargs):
        for ending, page in pages.items():
            if request.full_url.endswith(ending):
                if page is None:
                    return CutResponse()
                return Response((page if isinstance(page, str) else json.dumps(page)).encode())
        raise URLError("no route")

    monkeypatch.delenv("EVOENS_DATA", raising=False)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr("sklearn.datasets._openml.urlopen", urlopen)
    monkeypatch.setattr("sklearn.datasets._openml.time.sleep", lambda seconds: None)
    return pages


def sonar_pages(n_rows):
    return pages_of(40, n_rows, 60, ["Rock", "Mine"])


def pages_of(number, n_rows, n_features, labels):
    names = [f"a{i}" for i in range(n_features)]
    lines = ["@relation data", *(f"@attribute {name} numeric" for name in names)]
    lines += [f"@attribute Class {{{','.join(labels)}}}", "@data"]
    lines += [f"{i / 2}," * n_features + labels[i % len(labels)] for i in range(n_rows)]
    arff = "\n".join(lines) + "\n"
    description = {
        "id": str(number),
        "name": "data",
        "status": "active",
        "format": "ARFF",
        "description": "",
        "url": "http://127.0.0.1/download/7",
        "file_id": "7",  # what older scikit-learn asks for
        "md5_checksum": hashlib.md5(arff.encode()).hexdigest(),
    }
    features = [
        {
            "index": str(index),
            "name": name,
            "data_type": "nominal" if name == "Class" else "numeric",
            "is_target": str(name == "Class").lower(),
            "is_ignore": "false",
            "is_row_identifier": "false",
            "number_of_missing_values": "0",
        }
        for index, name in enumerate([*names, "Class"])
    ]
    return {
        f"/data/{number}": {"data_set_description": description},
        f"/features/{number}": {"data_features": {"feature": features}},
        f"/qualities/{number}": {"data_qualities": {"quality": []}},
        "/download/7": arff,
    }


def test_a_named_set_is_downloaded_by_its_id(openml):
    openml.update(sonar_pages(208))
    data = load_dataset("sonar")
    assert data.X["a7"].tolist() == [i / 2 for i in range(208)]
    assert data.y[:2].tolist() == ["R", "M"]


@pytest.mark.parametrize(("name", "labels"), [("spambase", [0, 1]), ("abalone", [15, 7, 9])])
def test_a_set_with_numbers_for_labels_is_downloaded(openml, name, labels):
    openml.update(pages_of(NAMED[name].openml, *NAMED[name].shape, list(map(str, labels))))
    assert load_dataset(name).y[: len(labels)].tolist() == labels


@pytest.mark.filterwarnings("ignore:.*redownloading")
@pytest.mark.parametrize("kept", [None, 20, 3000])
@pytest.mark.parametrize("page", ["/download/7", "/features/40"])
def test_a_cut_download_is_an_error_that_a_whole_one_mends(openml, page, kept):
    whole = sonar_pages(208)
    text = whole[page] if page == "/download/7" else json.dumps(whole[page])
    openml.update(whole | {page: kept and text[:kept]})
    with pytest.raises(ValueError, match="OpenML could not supply it"):
        load_dataset("sonar")
    openml.update(whole)
    assert len(load_dataset("sonar").y) == 208


def test_a_download_of_another_shape_is_refused(openml):
    openml.update(sonar_pages(100))
    with pytest.raises(ValueError, match=r"shape \(100, 60\)"):
        load_dataset("sonar")


@pytest.mark.parametrize("name", ["sonar", "german"])
def test_with_no_source_the_message_says_how_to_get_the_set(openml, name):
    with pytest.raises(ValueError, match=f"set EVOENS_DATA to a folder that holds {name}.csv"):
        load_dataset(name)


def test_the_folder_comes_before_the_download(openml, monkeypatch, tmp_path):
    openml.update(sonar_pages(208))
    (tmp_path / "sonar.csv").write_text("a,class\n1,M\n2,R\n3,M\n")
    monkeypatch.setenv("EVOENS_DATA", str(tmp_path))
    assert len(load_dataset("sonar").y) == 3


@pytest.mark.parametrize("name", ["cancer", "gmm5", "gmm5_2000", "waveform"])
def test_built_in_sets_need_no_source_and_never_change(openml, name):
    assert load_dataset(name).X.shape == NAMED[name].shape
    assert load_dataset(name).fingerprint == load_dataset(name).fingerprint


@needs_data
@pytest.mark.parametrize("name", NAMED)
def test_each_named_set_has_its_stated_shape_and_task(name):
    data = load_dataset(name)
    assert (data.X.shape, data.task) == (NAMED[name].shape, NAMED[name].task)


@needs_data
@pytest.mark.parametrize(
    ("file", "shape", "missing", "counts"),
    [
        ("labor.arff", (57, 16), 326, [20, 37]),
        ("vote.arff", (435, 16), 392, [267, 168]),
        ("hepatitis.dat", (155, 19), 167, [32, 123]),
        ("dermatology.dat", (366, 34), 8, [112, 61, 72, 49, 52, 20]),
        ("breast-cancer-wisconsin.data", (699, 10), 16, [458, 241]),
        ("winequality-red.csv", (1599, 11), 0, [10, 53, 681, 638, 199, 18]),
        ("heart_scale", (270, 13), 0, [150, 120]),
    ],
)
def test_public_files_read_as_they_are_documented(file, shape, missing, counts):
    data = load_dataset(Path(FOLDER, "formats", file))
    assert (data.X.shape, data.X.isna().sum().sum()) == (shape, missing)
    assert np.unique(data.y, return_counts=True)[1].tolist() == counts


def test_the_waveforms_have_breimans_means_and_bayes_error():
    data = load_dataset("waveform")
    X, y = data.X.to_numpy(), np.asarray(data.y, dtype=int)
    middle = np.array([0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1, 0, 0, 0, 0, 0])
    early, late = np.roll(middle, -4), np.roll(middle, 4)
    shares, likelihoods = np.linspace(0, 1, 41)[:, None], []
    for label, (one, other) in enumerate([(early, late), (early, middle), (middle, late)]):
        np.testing.assert_allclose(X[y == label].mean(axis=0), (one + other) / 2, atol=0.2)
        misses = X[:, None] - (shares * one + (1 - shares) * other)
        likelihoods.append(np.exp(-np.square(misses).sum(axis=2) / 2).sum(axis=1))
    assert np.mean(np.argmax(likelihoods, axis=0) != y) == pytest.approx(0.14, abs=0.015)
