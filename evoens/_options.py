"""How a message names an option: as the user would write it, wherever they called from.

The library knows an option by its name in Python. A command says once how it spells each, and which
it lacks, so no message is rewritten after the fact.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

# From a name and a value to the text, or to "" if there is no such option.
Spelling: TypeAlias = Callable[[str, object], str]

_spelling: ContextVar[Spelling | None] = ContextVar("spelling", default=None)


def option(name: str, value: object = None) -> str:
    """An option that the user is sure to have: alone, with a value, or with `...` for any value."""
    return (_spelling.get() or in_python)(name, value) or in_python(name, value)


def advice(words: str, name: str, value: object = ...) -> str:
    """The words and then the option; or nothing, where the user has no such option."""
    spelt = (_spelling.get() or in_python)(name, value)
    return f"{words} {spelt}" if spelt else ""


def in_python(name: str, value: object) -> str:
    return name if value is None else f"{name}=" if value is ... else f"{name}={value!r}"


@contextmanager
def spelt_by(spelling: Spelling) -> Iterator[None]:
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


@contextmanager
def options_of(function: Callable[..., Any]) -> Iterator[None]:
    """Advise only this function's parameters, unless the user called something further out."""
    names = inspect.signature(function).parameters
    with spelt_by(
        _spelling.get() or (lambda name, value: in_python(name, value) * (name in names))
    ):
        yield
