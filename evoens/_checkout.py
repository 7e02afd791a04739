"""Finds `evoens.operators` and `evoens.problems` in a source tree that has no symbolic links."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).parent


class _TopLevelFolders:
    """An import hook for these two alone. Extending `__path__` would expose `evoens.tests` too."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in ("evoens.operators", "evoens.problems"):
            return PathFinder.find_spec(name, [str(_PACKAGE.parent)])
        return None


def find_top_level_folders() -> None:
    """Do nothing where a wheel or a link has put the folders inside the package."""
    if not (_PACKAGE / "operators").is_dir():
        sys.meta_path.insert(0, _TopLevelFolders())  # before an editable install of another tree
