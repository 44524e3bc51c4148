"""Schemas and conversions for the types that need pydantic. Imported only when one does."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any, ClassVar

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaWarningKind

from ferrule import _native
from ferrule._model.exceptions import InvalidArguments
from ferrule._server.signature.declared_fields import shape_of_item
from ferrule._server.signature.hints import Schema
from ferrule._server.signature.unions import bounded_serializer, bounded_validator
from ferrule._util.interop import cached_by_class
from ferrule._util.json import plain
from ferrule._util.validation import accepting, describe_problems

# In JSON Schema, `\w` and `\b` know only ASCII, and the others do not exist.
_PYTHON_ONLY_SYNTAX = re.compile(r"\\[wWbBAZz]|\(\?[Pimsx]")


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds: ClassVar[set[JsonSchemaWarningKind]] = {  # type: ignore[misc]
        "skipped-choice",
        "non-serializable-default",
    }

    def field_title_should_be_set(self, schema: Any) -> bool:
        """A title that only repeats the name costs a model tokens."""
        return False

    def str_schema(self, schema: Any) -> dict[str, Any]:
        """A pattern that JSON Schema would read differently is only described, and pydantic checks it."""
        generated = super().str_schema(schema)
        has_flags = getattr(schema.get("pattern"), "flags", 0) & ~re.UNICODE
        if has_flags or _PYTHON_ONLY_SYNTAX.search(generated.get("pattern", "")):
            generated["description"] = f"Matches the regular expression {generated.pop('pattern')}"
        return generated

    def encode_default(self, dft: Any) -> Any:
        from pydantic_core import PydanticSerializationError

        try:
            _native.plain_json(plain(dft))
        except ValueError as error:
            raise PydanticSerializationError(str(error)) from error
        return super().encode_default(dft)


def arguments_model(
    owner: str, parameters: list[Parameter], takes_others: bool, namespace: dict[str, Any]
) -> tuple[Schema, Callable[[_native.Call], dict[str, Any]]]:
    # Parameters may be called `schema`, `model_x` or `_x`, which fields may not.
    names = {f"field {index}": parameter.name for index, parameter in enumerate(parameters)}
    fields: dict[str, Any] = {
        field: (accepting(p.annotation, namespace), ... if p.default is p.empty else p.default)
        for field, p in zip(names, parameters, strict=True)
    }
    config = ConfigDict(
        alias_generator=lambda field: names.get(field, field), extra="allow" if takes_others else "ignore"
    )
    try:
        model = create_model("Arguments", __config__=config, **fields)
        model.model_rebuild(_types_namespace=namespace)
        schema = model.model_json_schema(schema_generator=_Generator)
    except PydanticUserError as error:
        raise TypeError(f"{owner}: a parameter has a type that JSON cannot carry: {error.message}") from None
    validator = bounded_validator(model.__pydantic_core_schema__) or model.__pydantic_validator__

    def read(call: _native.Call) -> dict[str, Any]:
        try:
            values = validator.validate_json(call.arguments_json())
        except ValidationError as error:
            raise InvalidArguments(describe_problems(error)) from None
        return {
            **(values.model_extra or {}),
            **{name: getattr(values, field) for field, name in names.items()},
        }

    return schema, read


def output_schema(hint: Any, namespace: dict[str, Any]) -> Schema | None:
    try:
        adapter = TypeAdapter(accepting(hint, namespace))
        adapter.rebuild(_types_namespace=namespace)
        return adapter.json_schema(mode="serialization", schema_generator=_Generator)
    except PydanticUserError:
        return None


def serializer(hint: Any, namespace: dict[str, Any]) -> Callable[[Any], Any] | None:
    """A function that serialises a result by its type, and leaves out the fields that the type does not declare."""
    # A model takes no settings from outside, but a tuple around it does. NaN must not quietly become null.
    config = ConfigDict(ser_json_inf_nan="constants", arbitrary_types_allowed=True)
    try:
        accepting(hint, namespace)
        boxed = TypeAdapter(tuple[hint], config=config)
        boxed.rebuild(_types_namespace=namespace)
    except (PydanticUserError, NameError):
        return None
    options: dict[str, Any] = {"mode": "json", "by_alias": True, "warnings": False}
    bounded = bounded_serializer(boxed.core_schema, {"ser_json_inf_nan": "constants"}, **options)
    dump: Callable[[Any], Any] = functools.partial((bounded or boxed.serializer).to_python, **options)
    shape = shape_of_item(boxed.core_schema)
    if not shape.has_records:
        return lambda value: dump((value,))[0]
    return lambda value: shape.trim(dump((_with_plain_rows(value),))[0])


@cached_by_class
def _is_other_mapping(cls: type) -> bool:
    return cls is not dict and issubclass(cls, Mapping) and not hasattr(cls, "__pydantic_serializer__")


def _with_plain_rows(value: Any) -> Any:
    """Database drivers have mappings of their own for rows, which pydantic would search for attributes."""
    cls = type(value)
    if cls is list and any(map(_is_other_mapping, set(map(type, value)))):
        return [_with_plain_rows(row) for row in value]
    return dict(value) if _is_other_mapping(cls) else value
