"""Writes a result as its return annotation says, and leaves out the fields that the annotation does not declare."""

from __future__ import annotations

import copy
from typing import Any

from pydantic_core import (
    PydanticSerializationError,
    PydanticSerializationUnexpectedValue,
    SchemaSerializer,
    core_schema,
)

from ferrule._server.signature.core_schemas import (
    Node,
    choices_of,
    has_serializer,
    walk,
    with_children,
    without_prebuilt,
)
from ferrule._server.signature.declared_fields import shape_of
from ferrule._server.signature.stand_ins import Reader, is_scalar, is_structure
from ferrule._server.signature.unions import bounded_serializer
from ferrule._util.arrays import written

# NaN must not quietly become null.
_CONFIG: Any = {"ser_json_inf_nan": "constants"}
_OPTIONS: dict[str, Any] = {"mode": "json", "by_alias": True, "warnings": False, "fallback": written}


class Serializer:
    def __init__(self, schema: Node) -> None:
        reader, guarded = Reader(schema), _guarded(schema)
        bounded = bounded_serializer(guarded, _CONFIG, **_OPTIONS)
        self._expected, self._shape = reader.root, shape_of(schema)
        self._is_closed = reader.is_closed and bounded is None
        with without_prebuilt(guarded):
            self._serializer = bounded or SchemaSerializer(guarded, _CONFIG)

    def write(self, value: Any) -> Any:
        """The value's JSON text, as bytes, or else the value in the types that JSON has."""
        if self._is_closed and self._expected.has_structure(value):
            # Each record is of the very class that was declared, so there is no other field to take out.
            try:
                return self._serializer.to_json(value, by_alias=True, warnings="error")
            except PydanticSerializationError:
                pass
        return self.write_converted(value)

    def write_converted(self, value: Any) -> Any:
        """The value in the types that JSON has, whatever stands in for a declared type in it."""
        if not self._expected.holds([value], with_scalars=True):
            value = self._expected.converted(value)
        return self._shape.trim(self._serializer.to_python(value, **_OPTIONS))

    def trim(self, content: Any) -> Any:
        """Takes the undeclared fields out of structured content that a handler has written itself."""
        if type(content) is dict and content.keys() == {"result"} and not self._expected.is_object(content):
            return {"result": self._shape.trim(copy.deepcopy(content["result"]))}
        return self._shape.trim(copy.deepcopy(content))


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
