"""Imports a program by its file or by its module's name, though not as `__main__`."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import itertools
import os
import re
import sys
from pathlib import Path
from types import ModuleType

# For a file or a folder whose own name is taken, or is not one that Python can import.
_STAND_IN = "__ferrule_app__"
_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.", re.MULTILINE)


class NotFound(Exception):
    """There is no such module."""


def locate(target: Path) -> tuple[str, Path | None]:
    """The module's name, and its file if one was given. Sets `sys.path` as `python FILE` or `python -m` would."""
    if not target.is_file():
        sys.path.insert(0, os.getcwd())
        return str(target), None
    file = target.resolve()
    sys.path.insert(0, str(file.parent))
    folders = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))
    if not folders and not _RELATIVE_IMPORT.search(file.read_bytes()):
        is_free = target.stem.isidentifier() and target.stem not in sys.modules
        return target.stem if is_free else _STAND_IN, target.absolute()
    top = folders[-1] if folders else file.parent
    parts = [_package_at(top), *file.with_suffix("").relative_to(top).parts]
    return ".".join(parts[:-1] if file.stem == "__init__" else parts), file


def load(name: str, file: Path | None) -> ModuleType:
    if file is None:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if f"{name}.".startswith(f"{error.name}."):
                raise NotFound from None
            raise
    if package := name.rpartition(".")[0]:
        importlib.import_module(package)
    # Its package may have imported it.
    if name not in sys.modules:
        loader = importlib.machinery.SourceFileLoader(name, str(file))
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _package_at(folder: Path) -> str:
    """Makes a folder importable, under its own name unless that means something else."""
    # Last, since the folder above may hold anything.
    sys.path.append(str(folder.parent))
    found = importlib.util.find_spec(folder.name) if folder.name.isidentifier() else None
    if found is not None and folder in (Path(place).resolve() for place in found.submodule_search_locations or ()):
        return folder.name
    package = sys.modules[_STAND_IN] = ModuleType(_STAND_IN)
    package.__path__, package.__package__ = [str(folder)], _STAND_IN
    if (start := folder / "__init__.py").is_file():
        package.__file__ = str(start)
        importlib.machinery.SourceFileLoader(_STAND_IN, str(start)).exec_module(package)
    return _STAND_IN
