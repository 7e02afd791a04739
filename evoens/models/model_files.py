"""Reading a fitted model from a skops, joblib, LightGBM or XGBoost file."""

import importlib
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

from evoens._types import Model

# skops trusts few types by itself. These are the further parts of ordinary models. A whole package
# cannot be trusted, since a file could name anything that one of its modules imports.
_MODEL_PARTS = (
    r"collections\.(OrderedDict|defaultdict)",
    r"lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))",
    r"numpy\.dtype",
    r"sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration)",
    r"sklearn\.compose\._column_transformer\.make_column_selector",
    r"sklearn\.ensemble\._hist_gradient_boosting\.predictor\.TreePredictor",
    r"sklearn\.feature_selection\._univariate_selection\.(chi2|f_classif|f_regression)",
    r"sklearn\.metrics\._(classification|ranking|regression)\.[a-z]\w+_(score|error|loss)",
    r"sklearn\.metrics\._scorer\._(Curve|Passthrough|)Scorer",
    r"sklearn\.model_selection\._split\.\w*(KFold|Split)",
    r"sklearn\.tree\._tree\.Tree",
    r"sklearn\.utils\.(_bunch\.Bunch|_metadata_requests\.(Method)?MetadataRequest)",
    r"xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))",
)


def read_model(path: Path, trusted: Sequence[str] = ()) -> Model:
    """The model in a file, whose ending tells its format.

    A pickle runs code as it is read, and a warning says so. A skops file is read only if its types
    are those of ordinary models, or are named in `trusted`.
    """
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise ValueError(
            f"cannot tell the format of {path}; a model's name must end in {', '.join(_READERS)}"
        )
    if not path.is_file():
        raise FileNotFoundError(f"there is no model file {path}")
    try:
        return reader(path, trusted)
    except (ImportError, OSError, MemoryError):
        raise
    except Exception as error:  # a damaged pickle can raise anything
        reason = str(error).partition("\n")[0][:500] or type(error).__name__
        raise ValueError(f"cannot read a model from {path}: {reason}") from error


def _read_pickle(path: Path, _: Sequence[str]) -> Model:
    import joblib

    warnings.warn(
        f"{path} is a pickle, and reading a pickle runs code. Use only files that you trust.",
        stacklevel=3,
    )
    return joblib.load(path)


def _read_skops(path: Path, trusted: Sequence[str]) -> Model:
    skops = _library("skops.io")
    usual = re.compile("|".join(_MODEL_PARTS))
    doubtful = skops.get_untrusted_types(file=path)
    if refused := [t for t in doubtful if t not in trusted and not usual.fullmatch(t)]:
        raise ValueError(
            f"some of its types could run code; if you trust them, add --trust {','.join(refused)}"
        )
    return skops.load(path, trusted=doubtful)


def _read_lightgbm(path: Path, _: Sequence[str]) -> Model:
    text = path.read_text("utf-8-sig")
    if not text.startswith("tree\n") or "\nend of trees\n" not in text:
        raise ValueError("it is not a whole LightGBM model")
    # Given the trees' sizes, LightGBM reads them in threads, where a fault ends the process.
    return _library("lightgbm").Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def _read_xgboost(path: Path, _: Sequence[str]) -> Model:
    return _library("xgboost").Booster(model_file=path)


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise ImportError(f"this file needs {package}: pip install {package}") from error


_READERS: dict[str, Callable[[Path, Sequence[str]], Model]] = {
    ".skops": _read_skops,
    **dict.fromkeys((".joblib", ".pkl", ".pickle", ".gz"), _read_pickle),
    ".txt": _read_lightgbm,
    **dict.fromkeys((".json", ".ubj"), _read_xgboost),
}
