"""Makes one pydantic type of a function's parameters, which gives their schema and reads a call's arguments."""

from __future__ import annotations

import functools
import types
import typing
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, GetCoreSchemaHandler, PydanticUserError
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined, core_schema
from typing_extensions import NotRequired, TypedDict

from ferrule._native import Call
from ferrule._server.signature.core_schemas import Node
from ferrule._server.signature.hints import OMITTED, Schema
from ferrule._server.signature.schemas import input_schema, listed_name
from ferrule._util.validation import accepting, core_schema_of

if TYPE_CHECKING:
    from ferrule._server.signature.validators import Validators


class ArgumentReader:
    """`others` is the type of what `**kwargs` takes, and `Parameter.empty` if there is none."""

    def __init__(self, owner: str, parameters: list[Parameter], others: Any, namespace: dict[str, Any]) -> None:
        accepting(types.GenericAlias(tuple, (others, *(it.annotation for it in parameters))), namespace)
        try:
            self._core_schema = core_schema_of(functools.partial(_record, parameters, others), namespace)
            self.schema: Schema = input_schema(self._core_schema) | {"x-ferrule-typed": True}
        except PydanticUserError as error:
            raise TypeError(f"{owner}: a parameter has a type that JSON cannot carry: {error.message}") from None
        root = self._core_schema["schema"] if self._core_schema["type"] == "definitions" else self._core_schema
        self.listed_names = {name: listed_name(name, field) for name, field in root["fields"].items()}
        # Taken for one of the others, an aliased parameter's own name would replace its value with an unchecked one.
        aliased = [name for name, field in root["fields"].items() if "validation_alias" in field]
        self.decoys = {f" {name}" for name in aliased} if others is not Parameter.empty else set()
        for decoy in self.decoys:
            anything = core_schema.any_schema()
            root["fields"][decoy] = core_schema.typed_dict_field(anything, required=False, validation_alias=decoy[1:])
        self._validators: Validators | None = None

    def read(self, call: Call) -> dict[str, Any]:
        # Built at the first call, so that a tool that is never called costs no more than its schema.
        if self._validators is None:
            from ferrule._server.signature.validators import Validators

            self._validators = Validators(self._core_schema, call.refuses_unknown_arguments)
        return self._validators.read(call)


def _record(parameters: list[Parameter], others: Any, handler: GetCoreSchemaHandler) -> Any:
    # Only in a class does pydantic read all that a `Field` says, and a class takes it several times as long.
    fields = {it.name: _declaration(it) for it in parameters if _is_marked(it)}
    if fields:
        declared = handler.generate_schema(typing.cast(Any, TypedDict)("Arguments", fields))
        fields = typing.cast(Node, handler.resolve_ref_schema(declared))["fields"]
    fields = {it.name: fields.get(it.name) or _bare_field(it, handler) for it in parameters}
    if others is Parameter.empty:
        return core_schema.typed_dict_schema(fields)
    return core_schema.typed_dict_schema(fields, extra_behavior="allow", extras_schema=handler.generate_schema(others))


def _is_marked(parameter: Parameter) -> bool:
    default = parameter.default
    is_field = isinstance(default, FieldInfo) or default is ... or default is PydanticUndefined
    return is_field or typing.get_origin(parameter.annotation) is Annotated


def _declaration(parameter: Parameter) -> Any:
    hint, default = parameter.annotation, parameter.default
    if default is parameter.empty:
        return hint
    if default is OMITTED:
        return NotRequired[hint]
    return Annotated[hint, default if isinstance(default, FieldInfo) else Field(default)]


def _bare_field(parameter: Parameter, handler: GetCoreSchemaHandler) -> Any:
    schema, default = handler.generate_schema(parameter.annotation), parameter.default
    if default is not parameter.empty and default is not OMITTED:
        schema = core_schema.with_default_schema(schema, default=default)
    return core_schema.typed_dict_field(schema, required=default is parameter.empty)
