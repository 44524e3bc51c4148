"""Reads a very long list in parts. pydantic builds a tree of all its input first, which is several times the text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaValidator

from ferrule._native import Call
from ferrule._server.signature.core_schemas import Node, walk, without_prebuilt

Parse = Callable[[bytes], dict[str, Any]]

# A part's tree fits the processor's cache.
_PART_BYTES = 32 << 10


class LongLists:
    """`whole` reads text by all of `schema`."""

    def __init__(self, schema: Node, whole: Parse) -> None:
        self._whole = whole
        self._lists: dict[str, SchemaValidator] = {}
        if any(map(_sees_other_fields, walk(schema))):
            return
        root = schema["schema"] if schema["type"] == "definitions" else schema
        # Cached values would keep the memory around them from being given back.
        config: Any = root.get("config", {}) | {"cache_strings": "keys"}
        for name, field in root["fields"].items():
            node = field["schema"]
            while node["type"] in ("default", "nullable") and "on_error" not in node:
                node = node["schema"]
            is_unbounded = node.keys().isdisjoint(("min_length", "max_length"))
            if node["type"] == "list" and is_unbounded and "validation_alias" not in field:
                own: Any = node if root is schema else schema | {"schema": node}
                with without_prebuilt(own):
                    self._lists[name] = SchemaValidator(own, config)

    def read(self, call: Call) -> dict[str, Any]:
        if (split := call.split_arguments(list(self._lists), _PART_BYTES)) is None:
            return self._whole(call.arguments_as_sent())
        name, rest, parts = split
        values = self._whole(rest)
        parts.reverse()
        while parts:
            values[name] += self._lists[name].validate_json(parts.pop())
        return values


def _sees_other_fields(node: Node) -> bool:
    takes_info = node["type"].startswith("function-") and node["function"]["type"] == "with-info"
    return takes_info or bool(node.get("default_factory_takes_data"))
