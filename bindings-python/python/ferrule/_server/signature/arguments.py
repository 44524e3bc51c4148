"""Reads a call's arguments as their types say. pydantic sees them first, and the core repairs what it refuses."""

from __future__ import annotations

import functools
import types
import typing
from inspect import Parameter
from typing import Annotated, Any

from pydantic import Field, GetCoreSchemaHandler, PydanticUserError, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined, SchemaValidator, core_schema
from typing_extensions import NotRequired, TypedDict

from ferrule._model.exceptions import InvalidArguments, own_error
from ferrule._native import Call
from ferrule._server.signature.core_schemas import Node, has_hook, walk, without_prebuilt
from ferrule._server.signature.free_form import free_form_reader
from ferrule._server.signature.guards import guarded, preferring_text
from ferrule._server.signature.hints import OMITTED, Schema
from ferrule._server.signature.long_lists import LongLists, Parse
from ferrule._server.signature.schemas import input_schema, listed_name
from ferrule._server.signature.unions import bounded_validator, multiplies_work
from ferrule._util.collector import without_collecting
from ferrule._util.validation import accepting, core_schema_of, describe_problems
from ferrule.errors import McpError, ToolError

# From this many bytes on, the collector would spend longer on the new objects than it takes to make them.
_LARGE = 32 << 10
# From this many on, a list is read in parts.
_HUGE = 1 << 20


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
        self._validators: _Validators | None = None

    def read(self, call: Call) -> dict[str, Any]:
        validators = self._validators
        if validators is None:
            validators = self._validators = _Validators(self._core_schema, call.refuses_unknown_arguments)
        if (parse := validators.read_exactly) is not None:
            try:
                if (length := call.arguments_length) < _LARGE:
                    return parse(call.arguments_as_sent())
                if length < _HUGE or validators.is_free_form:
                    return without_collecting(parse, call.arguments_as_sent())
                return without_collecting(validators.long_lists.read, call)
            except Exception as error:
                if _is_deliberate(error):
                    raise
        repaired = call.repaired_arguments()
        if isinstance(repaired, str):
            raise InvalidArguments(repaired)
        try:
            read: Parse = validators.lenient.validate_json
            return read(repaired) if len(repaired) < _LARGE else without_collecting(read, repaired)
        except ValidationError as error:
            raise InvalidArguments(describe_problems(error)) from None
        except Exception as error:
            # A hook that trips over a value of another type than is listed has found the client's mistake.
            if _is_deliberate(error) or (problems := call.argument_problems_as_listed()) is None:
                raise
            raise InvalidArguments(problems) from error


def _is_deliberate(error: Exception) -> bool:
    return isinstance(own_error(error), ToolError | McpError)


class _Validators:
    """Built at the first call, so that a tool that is never called costs no more than its schema."""

    def __init__(self, schema: Node, refuses_unknown: bool) -> None:
        if any(node["type"] == "bytes" for node in walk(schema)):
            schema = preferring_text(schema)
        self._schema, self._refuses_unknown = schema, refuses_unknown
        # What can take pydantic very long is shown to the core first, which bounds its own work.
        is_risky = multiplies_work(schema) or any(map(_may_backtrack, walk(schema)))
        self.read_exactly: Parse | None = None
        self.is_free_form = False
        if not is_risky:
            exact = self._exact_schema()
            free_form = free_form_reader(exact)
            self.read_exactly, self.is_free_form = free_form or _compiled(exact).validate_json, free_form is not None

    def _exact_schema(self) -> Node:
        return guarded(self._schema, is_exact=True, refuses_unknown=self._refuses_unknown)

    @functools.cached_property
    def long_lists(self) -> LongLists:
        return LongLists(self._exact_schema(), typing.cast(Parse, self.read_exactly))

    @functools.cached_property
    def lenient(self) -> SchemaValidator:
        """For what the core has passed. It leaves to pydantic whatever a hook sees, so that needs the guards."""
        schema = self._schema
        if any(map(has_hook, walk(schema))):
            schema = guarded(schema, is_exact=False, refuses_unknown=self._refuses_unknown)
        return bounded_validator(schema) or _compiled(schema)


def _compiled(schema: Any) -> SchemaValidator:
    with without_prebuilt(schema):
        return SchemaValidator(schema)


def _may_backtrack(node: Node) -> bool:
    uses_python = "python-re" in (node.get("regex_engine"), node.get("config", {}).get("regex_engine"))
    return uses_python or not isinstance(node.get("pattern", ""), str)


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
