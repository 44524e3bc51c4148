"""Writes a result as its return annotation says, and leaves out the fields that the annotation does not declare."""

from __future__ import annotations

import collections.abc
import copy
import functools
import typing
from typing import Any

from pydantic import PydanticUserError
from pydantic_core import (
    PydanticSerializationError,
    PydanticSerializationUnexpectedValue,
    SchemaSerializer,
    core_schema,
)

from ferrule._server.signature.core_schemas import (
    FIELD_LISTS,
    Node,
    choices_of,
    fields_of,
    has_serializer,
    walk,
    with_children,
    without_prebuilt,
)
from ferrule._server.signature.declared_fields import shape_of
from ferrule._server.signature.hints import (
    Schema,
    all_parts,
    as_plain_container,
    fields_in,
    fields_with_bound_variable,
    with_plain_containers,
)
from ferrule._server.signature.schemas import is_anything, output_schema
from ferrule._server.signature.stand_ins import Reader, is_scalar, is_structure
from ferrule._server.signature.unions import bounded_serializer
from ferrule._util.arrays import written
from ferrule._util.validation import accepting, core_schema_of

# NaN must not quietly become null.
_CONFIG: Any = {"ser_json_inf_nan": "constants"}
_OPTIONS: dict[str, Any] = {"mode": "json", "by_alias": True, "warnings": False, "fallback": written}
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
    def _parts(self) -> _Parts:
        return _Parts(self._core_schema)

    def write(self, value: Any) -> Any:
        """The value's JSON text, as bytes, or else the value in the types that JSON has."""
        parts = self._parts
        if parts.is_closed and parts.expected.has_structure(value):
            # Each record is of the very class that was declared, so there is no other field to take out.
            try:
                return parts.serializer.to_json(value, by_alias=True, warnings="error")
            except PydanticSerializationError:
                pass
        return self.write_converted(value)

    def write_converted(self, value: Any) -> Any:
        """The value in the types that JSON has, whatever stands in for a declared type in it."""
        parts = self._parts
        if not parts.expected.holds([value], with_scalars=True):
            value = parts.expected.converted(value)
        return parts.shape.trim(parts.serializer.to_python(value, **_OPTIONS))

    def trim(self, content: Any) -> Any:
        """Takes the undeclared fields out of structured content that a handler has written itself."""
        parts = self._parts
        if type(content) is dict and content.keys() == {"result"} and not parts.expected.is_object(content):
            return {"result": parts.shape.trim(copy.deepcopy(content["result"]))}
        return parts.shape.trim(copy.deepcopy(content))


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


class _Parts:
    """Built at the first call, so that a tool that is never called costs no more than its schema."""

    def __init__(self, schema: Node) -> None:
        reader, guarded = Reader(schema), _guarded(schema)
        bounded = bounded_serializer(guarded, _CONFIG, **_OPTIONS)
        self.expected, self.shape = reader.root, shape_of(schema)
        self.is_closed = reader.is_closed and bounded is None
        with without_prebuilt(guarded):
            self.serializer = bounded or SchemaSerializer(guarded, _CONFIG)


def _guarded(node: Node) -> Any:
    made = with_children(node, _guarded)
    if node["type"] in ("model", "dataclass", "typed-dict"):
        made["config"] = node.get("config", {}) | _CONFIG
    elif node["type"] == "default" and node.get("default", ()) is None and not any(map(has_serializer, walk(node))):
        # Some of pydantic's own serializers fail on the default of `a: SecretStr = None`.
        made["schema"] = core_schema.nullable_schema(made["schema"])
    elif node["type"] == "union" and not is_scalar(node):
        made["choices"] = [_only_scalars(choice) for choice in choices_of(made)]
    return made


def _only_scalars(choice: Any) -> Any:
    """A serializer such as `str` takes whatever it is given, even a record that another choice would have trimmed."""
    if not is_scalar(choice) or not any("serialization" in node for node in walk(choice)):
        return choice
    classes = tuple(node["cls"] for node in walk(choice) if node["type"] == "is-instance")

    def write(value: Any, handler: Any) -> Any:
        if is_structure(value) and not isinstance(value, classes):
            raise PydanticSerializationUnexpectedValue("expected a single value")
        return handler(value)

    return core_schema.any_schema(serialization=core_schema.wrap_serializer_function_ser_schema(write, schema=choice))
