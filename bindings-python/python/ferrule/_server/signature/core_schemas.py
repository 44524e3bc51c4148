"""Reads and copies pydantic's core schemas, which unlike JSON Schema know of hooks, aliases and hidden fields."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

Node = dict[str, Any]

# Keys whose values hold no schema of the type itself.
_OPAQUE = {"config", "custom_error_context", "default", "expected", "members", "metadata", "serialization"}
# Where a schema that only surrounds another keeps it.
_WRAPPED = ("schema", "json_schema", "lax_schema", "arguments_schema")
# The schemas that list the fields of a model, a dataclass and a TypedDict.
FIELD_LISTS = ("model-fields", "dataclass-args", "typed-dict")

_CONTAINERS = (dict, list, tuple)

_building = threading.RLock()


def is_node(value: Any) -> bool:
    """False for a mapping of fields, even if one of them is called `type`."""
    return isinstance(value, dict) and isinstance(value.get("type"), str)


def walk(value: Any) -> Iterator[Node]:
    """Every schema in `value`. References are not followed."""
    pending = [value]
    while pending:
        value = pending.pop()
        if is_node(value):
            yield value
            value = [item for key, item in value.items() if key not in _OPAQUE]
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        pending += [item for item in reversed(items) if isinstance(item, _CONTAINERS)]


def with_children(node: Node, change: Callable[[Node], Any]) -> Node:
    """A copy in which each schema directly inside is replaced by what `change` makes of it."""

    def changed(value: Any) -> Any:
        if is_node(value):
            return change(value)
        if isinstance(value, dict):
            return {key: changed(item) for key, item in value.items()}
        return type(value)(map(changed, value)) if isinstance(value, list | tuple) else value

    return {key: item if key in _OPAQUE else changed(item) for key, item in node.items()}


def inner_of(node: Node) -> Node | None:
    return next((node[key] for key in _WRAPPED if key in node), None)


def choices_of(union: Node) -> list[Node]:
    choices = union["choices"].values() if union["type"] == "tagged-union" else union["choices"]
    return [choice[0] if isinstance(choice, tuple) else choice for choice in choices]


def fields_of(node: Node) -> dict[str, Node]:
    fields = node["fields"]
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def paths_of(name: str, field: Node) -> list[list[Any]]:
    """Where a field is looked for in its input, leaving aside `populate_by_name`."""
    alias = field.get("validation_alias") or name
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def extra_of(node: Node, config: Any) -> str | None:
    """What the author has said about unknown names: `allow`, `ignore`, `forbid` or nothing."""
    # Some versions write `ignore` on each TypedDict, whether the author did or not.
    own = node.get("extra_behavior")
    extra: str | None = own if own in ("allow", "forbid") else node.get("config", config).get("extra_fields_behavior")
    return extra


def is_authors(function: Any) -> bool:
    """Whether a validator or a serializer is not one of those that pydantic's own types use."""
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    return module.partition(".")[0] not in ("pydantic", "pydantic_core")


def has_hook(node: Node) -> bool:
    """Whether the author's code sees the input before this schema's type does."""
    if node["type"] in ("function-before", "function-wrap", "function-plain"):
        return is_authors(node["function"]["function"])
    return bool(node.get("custom_init"))


def has_serializer(node: Node) -> bool:
    """Whether the author's code writes the value."""
    function = node.get("serialization", {}).get("function")
    return function is not None and is_authors(function)


@contextlib.contextmanager
def without_prebuilt(schema: Node) -> Iterator[None]:
    """Pydantic uses what it has built for a class that is complete, whatever the schema says of that class."""
    classes = {node["cls"] for node in walk(schema) if node["type"] in ("model", "dataclass")}
    with _building:
        complete = [cls for cls in classes if vars(cls).get("__pydantic_complete__")]
        for cls in complete:
            cls.__pydantic_complete__ = False
        try:
            yield
        finally:
            for cls in complete:
                cls.__pydantic_complete__ = True
