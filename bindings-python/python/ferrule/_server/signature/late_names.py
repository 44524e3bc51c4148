"""Finds the names in a return annotation that did not exist when the function was registered."""

from __future__ import annotations

import ast
import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def with_late_names(build: Callable[[dict[str, Any]], T], module: dict[str, Any], known: dict[str, Any]) -> T:
    """Calls `build` with the module's names as they are now, and those that it has only for type checkers."""
    namespace = {**module, **known}
    while True:
        try:
            return build(namespace)
        except NameError as error:
            if error.name in namespace or not _define(error.name, module, namespace):
                raise


def _define(name: str | None, module: dict[str, Any], namespace: dict[str, Any]) -> bool:
    for statement in _for_type_checkers(module):
        if name in _names_bound(statement):
            # The module may be a stub, or not be installed.
            with contextlib.suppress(ImportError):
                exec(compile(ast.Module([statement], []), module["__file__"], "exec"), namespace)
    return name in namespace


def _for_type_checkers(module: dict[str, Any]) -> Iterator[ast.stmt]:
    try:
        source = inspect.getsource(sys.modules[module["__name__"]])
    except (KeyError, OSError, TypeError):
        return
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test).rpartition(".")[2] == "TYPE_CHECKING":
            yield from statement.body


def _names_bound(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return [alias.asname or alias.name.partition(".")[0] for alias in names]
        case (
            ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)) | ast.ClassDef(name=name)
        ):
            return [name]
    return []
