"""Reads arguments that have free-form JSON, such as `list[dict[str, Any]]`, straight into Python values.

`validate_json` builds a tree first, and then checks each name of each dict, although JSON has only strings for names.
"""

from __future__ import annotations

from typing import Any

from pydantic_core import SchemaValidator, core_schema, from_json

from ferrule._server.signature.core_schemas import Node, walk, with_children
from ferrule._server.signature.long_lists import Parse

# What an exact validator takes in the same way from JSON and from the Python values of that JSON.
_ALIKE = {"any", "none", "bool", "int", "float", "str", "literal", "list", "dict", "nullable", "default"}
_BARE = {"type", "fail_fast"}


def free_form_reader(record: Node) -> Parse | None:
    """None unless the arguments have some free-form JSON, and no type that JSON lacks."""
    if record["type"] != "typed-dict" or "extras_schema" in record:
        return None
    nodes = list(walk([field["schema"] for field in record["fields"].values()]))
    if not all(map(_is_alike, nodes)) or not any(node["type"] == "any" or _is_any_object(node) for node in nodes):
        return None
    validate = SchemaValidator(_trusting_objects(record)).validate_python
    return lambda text: validate(from_json(text, cache_strings="keys"))


def _is_alike(node: Node) -> bool:
    has_text_keys = node.get("keys_schema", {"type": "any"})["type"] in ("any", "str")
    return node["type"] in _ALIKE and has_text_keys and all(type(it) is str for it in node.get("expected", ()))


def _is_any_object(node: Node) -> bool:
    parts = [node[key] for key in ("keys_schema", "values_schema") if key in node]
    return (
        node["type"] == "dict"
        and node.keys() <= {*_BARE, "keys_schema", "values_schema"}
        and node.get("values_schema", {"type": "any"})["type"] == "any"
        and all(part.keys() <= _BARE for part in parts)
    )


def _trusting_objects(node: Node) -> Any:
    return core_schema.is_instance_schema(dict) if _is_any_object(node) else with_children(node, _trusting_objects)
