"""Settings that name only what is built in, and so can be kept as JSON and read back safely."""

from collections.abc import Mapping
from typing import Any

import pydantic

from evoens.measures.objectives import is_named
from evoens.pruners import METHODS
from evoens.studies.binding import CHOICE_KEYS
from evoens.studies.description import Method, Study
from evoens.studies.fitted_methods import FittedMethod
from evoens.studies.methods import StudyMethod
from evoens.studies.searches import Search
from evoens.studies.store import Json

_KEYS_OF_ROWS = {"task", "seed", "split", "folds", "fixed_split", "select_on"}
_KEYS_OF_DATA = {"datasets", "groups", "time"}


def is_plain(value: Any) -> bool:
    """Whether it holds no object and no import path."""
    if isinstance(value, str):
        return {".", ":"}.isdisjoint(value) or value in METHODS or is_named(value)
    if isinstance(value, Mapping | pydantic.BaseModel):
        entries = dict(value).items()
        return all(isinstance(k, str) and (k == "label" or is_plain(v)) for k, v in entries)
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, int | float)


def runs_own_code(study: Study) -> bool:
    """Whether the study may run any code but ours."""
    return not is_plain({key: value for key, value in study if key not in _KEYS_OF_DATA})


def settings_to_rebuild(study: Study, given: Method, method: StudyMethod) -> Json | None:
    """What it takes to rebuild a built-in method's stored points; None for any other method.

    What only steered the search is left out, such as its loss, which may be a user's own.
    """
    if isinstance(method, Search):
        if not method.is_built_in:
            return None
        settings = {"name": "search", "problem": method.make.__name__, **method.options}
    elif isinstance(method, FittedMethod):
        settings = {key: value for key, value in given if key not in CHOICE_KEYS}
    else:
        settings = {"name": "full" if is_plain(given.name) else given.name}  # weights are stored
    if not is_plain(settings):
        return None
    shared = study.model_dump(include=_KEYS_OF_ROWS)
    if method.makes_front:  # which decides the rows that a model is fitted on
        shared["objectives"] = ["error", "size"]
    return {"study": shared, "method": settings | {"label": method.label}}
