"""What arguments and forms both need of pydantic. Imported only when a type needs that."""

from __future__ import annotations

import dataclasses
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import typing_extensions
from pydantic import ConfigDict, GetCoreSchemaHandler, TypeAdapter, ValidationError
from typing_extensions import NotRequired, Required

MOST_PROBLEMS = 8


def describe_problems(error: ValidationError) -> str:
    problems = error.errors(include_url=False)[:MOST_PROBLEMS]
    return "; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}, got {p['input']!r:.120}" for p in problems)


def core_schema_of(make: Callable[[GetCoreSchemaHandler], Any], namespace: dict[str, Any]) -> dict[str, Any]:
    """Has pydantic finish the schema that `make` gives. Unlike a model, this takes settings from outside."""
    holder: Any = types.SimpleNamespace(__get_pydantic_core_schema__=lambda _, handler: make(handler))
    # A union may have members that JSON cannot carry, as `bytes | bytearray` does. They are not listed.
    adapter: TypeAdapter[Any] = TypeAdapter(holder, config=ConfigDict(arbitrary_types_allowed=True))
    adapter.rebuild(_types_namespace=namespace)
    return typing.cast(dict[str, Any], adapter.core_schema)


def accepting(hint: Any, namespace: dict[str, Any]) -> Any:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so each one in `hint` is pointed to a twin."""
    pending, seen = [hint], set()
    while pending and sys.version_info < (3, 12):
        current = pending.pop()
        pending.extend(typing.get_args(current))
        is_dataclass = isinstance(current, type) and dataclasses.is_dataclass(current)
        if id(current) in seen or not (is_dataclass or typing_extensions.is_typeddict(current)):
            continue
        seen.add(id(current))
        scope = {**namespace, **vars(sys.modules[current.__module__])}
        fields = typing_extensions.get_type_hints(current, scope, include_extras=True)
        pending.extend(fields.values())
        if typing.is_typeddict(current) and type(current).__module__ == "typing":
            _add_twin(current, fields)
    return hint


def keys_of(typed_dict: Any, namespace: dict[str, Any]) -> dict[str, tuple[Any, bool]]:
    """The type of each key, and whether it is required. The class itself may not know, if its annotations are text."""
    scope = {**namespace, **vars(sys.modules[typed_dict.__module__])}
    keys = {}
    for name, hint in typing_extensions.get_type_hints(typed_dict, scope, include_extras=True).items():
        is_required = name in typed_dict.__required_keys__
        while (mark := typing.cast(Any, typing.get_origin(hint))) in (
            Required,
            NotRequired,
            typing_extensions.ReadOnly,
        ):
            hint, is_required = typing.get_args(hint)[0], mark is Required or (is_required and mark is not NotRequired)
        keys[name] = hint, is_required
    return keys


def _add_twin(original: Any, fields: dict[str, Any]) -> None:
    marked = {
        name: hint
        if typing.get_origin(hint) in (Required, NotRequired) or name in original.__required_keys__
        else NotRequired[hint]
        for name, hint in fields.items()
    }
    twin = typing.cast(Any, typing_extensions.TypedDict)(original.__name__, marked)
    twin.__doc__ = original.__doc__
    original.__get_pydantic_core_schema__ = staticmethod(lambda _, handler: handler.generate_schema(twin))
