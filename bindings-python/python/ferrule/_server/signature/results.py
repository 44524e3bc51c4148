"""Makes a pydantic type of a return annotation, which gives its schema and writes results."""

from __future__ import annotations

import collections.abc
import functools
import typing
from typing import TYPE_CHECKING, Any

from pydantic import PydanticUserError

from ferrule._server.signature.core_schemas import (
    FIELD_LISTS,
    Node,
    fields_of,
    has_serializer,
    walk,
    with_children,
)
from ferrule._server.signature.hints import (
    Schema,
    all_parts,
    as_plain_container,
    fields_in,
    fields_with_bound_variable,
    with_plain_containers,
)
from ferrule._server.signature.schemas import is_anything, output_schema
from ferrule._util.validation import accepting, core_schema_of

if TYPE_CHECKING:
    from ferrule._server.signature.serializer import Serializer

# pydantic looks into these, or else refuses the class that has them.
_KNOWN_IN_FIELDS = (collections.defaultdict, collections.abc.Set, collections.abc.MutableSet, collections.abc.Generator)


class ResultWriter:
    def __init__(self, hint: Any, namespace: dict[str, Any]) -> None:
        hint = accepting(with_plain_containers(hint), namespace)
        self._core_schema = core_schema_of(lambda handler: handler.generate_schema(hint), namespace)
        nodes = list(walk(self._core_schema))
        if any(getattr(node["cls"], "__parameters__", ()) for node in nodes if "cls" in node):
            self._core_schema = _within_bounds(self._core_schema, namespace)
        if any(node["type"] == "is-instance" for node in nodes):
            _refuse_unknown_containers(hint, namespace)

    def schema(self) -> Schema | None:
        """None if it would say nothing."""
        try:
            schema = output_schema(self._core_schema)
        except PydanticUserError:
            return None
        return None if is_anything(schema) else schema

    @functools.cached_property
    def _serializer(self) -> Serializer:
        """Built at the first call, so that a tool that is never called costs no more than its schema."""
        from ferrule._server.signature.serializer import Serializer

        return Serializer(self._core_schema)

    def write(self, value: Any) -> Any:
        return self._serializer.write(value)

    def write_converted(self, value: Any) -> Any:
        return self._serializer.write_converted(value)

    def trim(self, content: Any) -> Any:
        return self._serializer.trim(content)


def _within_bounds(node: Node, namespace: dict[str, Any], owner: Any = None) -> Node:
    """A copy that writes a type variable as its bound. pydantic would write all the fields of a subclass."""
    owner = node.get("cls", owner)
    made = with_children(node, lambda child: _within_bounds(child, namespace, owner))
    if node["type"] in FIELD_LISTS:
        fields = fields_of(made)
        for name in fields_with_bound_variable(owner, namespace) & fields.keys():
            for part in walk(fields[name]):
                written_as = part.get("serialization", {})
                if written_as.get("schema", written_as).get("type") == "any" and not has_serializer(part):
                    del part["serialization"]
    return made


def _refuse_unknown_containers(hint: Any, namespace: dict[str, Any]) -> None:
    for name, field_hint, _ in [("the result", hint, None), *fields_in(hint, namespace)]:
        for part in all_parts(field_hint):
            if (plain := as_plain_container(part)) and typing.get_origin(part) not in _KNOWN_IN_FIELDS:
                raise TypeError(f"{name}: undeclared fields cannot be kept out of {part}: annotate it as {plain}")
