"""Builds Ferrule's refusals into a validator, so that pydantic can read arguments that the core has not looked at.

An *exact* validator takes each value only in the JSON type that it is listed with. A *lenient* one converts as pydantic
does, except that it takes no boolean for a number. What follows a hook is always lenient, since a hook that splits
"1,2" leaves it to pydantic to make the integers. Both can refuse unknown names.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pydantic_core import PydanticCustomError, PydanticKnownError, core_schema

from ferrule._server.signature.core_schemas import (
    FIELD_LISTS,
    Node,
    extra_of,
    fields_of,
    has_hook,
    paths_of,
    with_children,
)

_STRICT = {
    *("int", "float", "bool", "decimal", "complex", "fraction", "enum"),
    *("date", "time", "datetime", "timedelta", "uuid", "lax-or-strict"),
}
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")
# Ends the name of a definition's lenient copy.
_LENIENT = ":lenient"


def guarded(schema: Node, *, is_exact: bool, refuses_unknown: bool) -> Node:
    """A copy of a core schema with the refusals in it."""
    guard = functools.partial(_guarded, config={}, refuses_unknown=refuses_unknown)
    if schema["type"] != "definitions":
        return guard(schema, is_exact=is_exact)
    definitions = [guard(it, is_exact=False) | {"ref": it["ref"] + _LENIENT} for it in schema["definitions"]]
    definitions += [guard(it, is_exact=True) | {"ref": it["ref"]} for it in schema["definitions"] if is_exact]
    return {**schema, "schema": guard(schema["schema"], is_exact=is_exact), "definitions": definitions}


def _guarded(node: Node, *, config: Any, is_exact: bool, refuses_unknown: bool) -> Node:
    kind, config = node["type"], node.get("config", config)
    # Which choice of such a union wins depends on what pydantic converts.
    stays_exact = is_exact and not has_hook(node) and node.get("mode") != "left_to_right"
    guard = functools.partial(_guarded, config=config, is_exact=stays_exact, refuses_unknown=refuses_unknown)
    copy = with_children(node, guard)
    copy.pop("ref", None)
    if kind == "definition-ref" and not is_exact:
        copy["schema_ref"] += _LENIENT
    elif kind in FIELD_LISTS and refuses_unknown and extra_of(node, config) is None:
        copy["extra_behavior"] = "forbid"
    elif kind in ("function-before", "function-wrap") and refuses_unknown and has_hook(node):
        copy["function"] = {**node["function"], "function": _without_leftovers(node, config)}
    elif kind in _COLLECTIONS:
        # An error for each of many wrong items would take far more memory than the items.
        copy["fail_fast"] = True
    elif kind == "literal" or (kind == "enum" and (_has_bit(node) or not (is_exact and node.get("sub_type")))):
        return _with_booleans_apart(copy)
    elif kind in _STRICT and is_exact:
        copy.setdefault("strict", True)
        if kind == "float":
            copy.setdefault("allow_inf_nan", False)
    elif kind in ("int", "float"):
        return _after(functools.partial(_refuse_boolean, f"{kind}_type"), copy)
    return copy


def preferring_text(node: Node) -> Node:
    """Reading JSON, pydantic gives a string to whichever of `bytes` and `str` comes first. Text should stay text."""
    copy = with_children(node, preferring_text)
    if node["type"] == "union" and node.get("mode") != "left_to_right":
        copy["choices"] = sorted(copy["choices"], key=_is_bytes)
    return copy


def _is_bytes(choice: Any) -> bool:
    return bool((choice[0] if isinstance(choice, tuple) else choice)["type"] == "bytes")


def _after(check: Callable[[Any], Any], node: Any) -> Node:
    return dict(core_schema.no_info_before_validator_function(check, node))


def _refuse_boolean(error: Any, value: Any) -> Any:
    if type(value) is bool:
        raise PydanticKnownError(error)
    return value


def _choices_in(node: Node) -> list[Any]:
    return [getattr(choice, "value", choice) for choice in node.get("expected") or node["members"]]


def _has_bit(node: Node) -> bool:
    return any(choice in (0, 1) for choice in _choices_in(node))


def _with_booleans_apart(node: Node) -> Node:
    """To Python, and so to a list of choices, `True` is 1."""
    if not _has_bit(node):
        return node
    choices = _choices_in(node)
    booleans = [choice for choice in choices if type(choice) is bool]
    numbers = [choice for choice in choices if type(choice) is not bool]

    def check(value: Any) -> Any:
        if value in choices and value not in (booleans if type(value) is bool else numbers):
            raise PydanticCustomError("literal_error", "Input should be one of {choices}", {"choices": choices})
        return value

    return _after(check, node | {"strict": False} if node["type"] == "enum" else node)


def _without_leftovers(hook: Node, config: Any) -> Any:
    """A hook that fills in fields from other names need not remove those, so after it they are not refused."""
    function, record = hook["function"]["function"], hook["schema"]
    while record["type"] in ("model", "dataclass") or (record["type"] == "function-after"):
        config, record = record.get("config", config), record["schema"]
    if record["type"] not in FIELD_LISTS or extra_of(record, config) is not None:
        return function
    fields = fields_of(record)
    known = {*fields, *(path[0] for name, field in fields.items() for path in paths_of(name, field))}

    def sifter(value: Any) -> Callable[[Any], Any]:
        sent = set(value) if type(value) is dict else set()

        def sift(made: Any) -> Any:
            has_added = type(made) is dict and not made.keys() <= sent
            return {name: item for name, item in made.items() if name in known} if has_added else made

        return sift

    def before(value: Any, *info: Any) -> Any:
        return sifter(value)(function(value, *info))

    def around(value: Any, handler: Any, *info: Any) -> Any:
        sift = sifter(value)
        return function(value, lambda made, *place: handler(sift(made), *place), *info)

    return before if hook["type"] == "function-before" else around
