"""Writes the JSON Schema of a type. The keywords `x-ferrule-*` are for the core, which does not list them."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from pydantic.json_schema import DefsRef, GenerateJsonSchema, JsonSchemaMode, JsonSchemaWarningKind
from pydantic_core import PydanticSerializationError

from ferrule import _native
from ferrule._server.signature.core_schemas import Node, fields_of, has_hook, has_serializer, paths_of
from ferrule._server.signature.hints import Schema
from ferrule._util.json import plain

# In JSON Schema, `\w` and `\b` know only ASCII, and the others do not exist.
_PYTHON_ONLY_SYNTAX = r"\\[wWbBAZz]|\(\?[Pimsx]"
_HOOKED = {"x-ferrule-hooked": True}
_REPAIRED_KINDS = ("int", "float", "bool", "list", "tuple", "set", "frozenset", "dict")
_NORMALISING = ("strip_whitespace", "to_lower", "to_upper")
_BOUNDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
}
# Some clients check formats. What pydantic writes for any other may fail that, as a time without an offset does.
_CERTAIN_FORMATS = ("date", "uuid", "ipv4")
_FORMAT_NAMES = {"date-time": "ISO 8601 date and time", "time": "ISO 8601 time", "duration": "ISO 8601 duration"}
_JSON_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


class _Methods:
    """A generator's method for each type of core schema, without a table of all of them for each handler."""

    def __init__(self, generator: GenerateJsonSchema) -> None:
        self._generator = generator

    def __getitem__(self, kind: str) -> Any:
        return getattr(self._generator, kind.replace("-", "_") + "_schema")


class _Generator(GenerateJsonSchema):
    """Most of a server's start is spent here, so it leaves out the steps that a schema does not need."""

    ignored_warning_kinds: ClassVar[set[JsonSchemaWarningKind]] = {  # type: ignore[misc]
        "skipped-choice",
        "non-serializable-default",
    }

    _is_inlined = False

    @property
    def mode(self) -> JsonSchemaMode:
        return self._config.config_dict.get("json_schema_mode_override") or self._mode

    def get_defs_ref(self, core_mode_ref: Any) -> DefsRef:
        return DefsRef(str(len(self.core_to_defs_refs))) if self._is_inlined else super().get_defs_ref(core_mode_ref)

    def build_schema_type_to_method(self) -> Any:
        self._methods = _Methods(self)
        return self._methods

    def generate(self, schema: Any, mode: JsonSchemaMode = "validation") -> Schema:
        if schema["type"] == "definitions":
            return super().generate(schema, mode)
        # Nothing is recursive, so the core inlines every definition, and none needs a short name.
        self._mode, self._is_inlined = mode, True
        root = self.generate_inner(schema)
        if "$ref" in root:
            root = (self.get_schema_from_definitions(root.pop("$ref")) or {}) | root
        return root | {"$defs": self.definitions}

    def generate_inner(self, schema: Any) -> Schema:
        if schema.get("metadata") or "ref" in schema or "serialization" in schema:
            return super().generate_inner(schema)
        generated: Schema = self._methods[schema["type"]](schema)
        return generated

    def field_title_should_be_set(self, schema: Any) -> bool:
        """A title that only repeats the name costs a model tokens."""
        return False

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def str_schema(self, schema: Any) -> Schema:
        """A pattern that JSON Schema would read differently is only described, and pydantic checks it."""
        generated = super().str_schema(schema)
        if "pattern" not in generated:
            return generated
        has_flags = getattr(schema.get("pattern"), "flags", 0) & ~re.UNICODE
        if has_flags or re.search(_PYTHON_ONLY_SYNTAX, generated["pattern"]):
            generated["description"] = f"Matches the regular expression {generated.pop('pattern')}"
        return generated

    def decimal_schema(self, schema: Any) -> Schema:
        """Some versions of pydantic give a pattern that refuses `1E-7`, which they both read and write."""
        generated = super().decimal_schema(schema)
        for form in generated.get("anyOf", [generated]):
            form.pop("pattern", None)
        return generated

    def encode_default(self, dft: Any) -> Any:
        if type(dft) in (type(None), bool, int, str) or (type(dft) in (list, dict) and not dft):
            return dft
        try:
            _native.plain_json(plain(dft))
        except ValueError as error:
            raise PydanticSerializationError(str(error)) from error
        return super().encode_default(dft)


class _InputGenerator(_Generator):
    def generate_inner(self, schema: Any) -> Schema:
        generated = super().generate_inner(schema)
        if schema.get("strict") and schema["type"] in _REPAIRED_KINDS:
            return {**generated, "x-ferrule-strict": True}
        return generated

    def function_before_schema(self, schema: Any) -> Schema:
        return _marked(schema, super().function_before_schema(schema))

    def function_wrap_schema(self, schema: Any) -> Schema:
        return _marked(schema, super().function_wrap_schema(schema))

    def function_plain_schema(self, schema: Any) -> Schema:
        return _marked(schema, super().function_plain_schema(schema))

    def model_schema(self, schema: Any) -> Schema:
        return _marked(schema, super().model_schema(schema))

    def enum_schema(self, schema: Any) -> Schema:
        is_hooked = schema["cls"]._missing_.__module__ != "enum"
        return super().enum_schema(schema) | (_HOOKED if is_hooked else {})

    def str_schema(self, schema: Any) -> Schema:
        generated, config = super().str_schema(schema), self._config.config_dict
        is_changed = any(schema.get(name) or config.get(f"str_{name}") for name in _NORMALISING)
        takes_numbers = schema.get("coerce_numbers_to_str") or config.get("coerce_numbers_to_str")
        return generated | _HOOKED if takes_numbers or (is_changed and len(generated) > 1) else generated

    def model_fields_schema(self, schema: Any) -> Schema:
        return self._with_names(schema, super().model_fields_schema(schema), self._config.config_dict)

    def dataclass_args_schema(self, schema: Any) -> Schema:
        return self._with_names(schema, super().dataclass_args_schema(schema), self._config.config_dict)

    def typed_dict_schema(self, schema: Any) -> Schema:
        generated = super().typed_dict_schema(schema)
        if "extras_schema" in schema:
            generated["additionalProperties"] = self.generate_inner(schema["extras_schema"]) or True
        config = getattr(schema.get("cls"), "__pydantic_config__", self._config.config_dict)
        return self._with_names(schema, generated, config)

    def _with_names(self, schema: Node, generated: Schema, config: Any) -> Schema:
        """Notes the names that are taken besides those that are listed."""
        by_name = config.get("populate_by_name") or config.get("validate_by_name")
        for name, field in fields_of(schema).items():
            if "validation_alias" in field and (listed := listed_name(name, field)) in generated["properties"]:
                names = [path[0] if len(path) == 1 else path for path in paths_of(name, field)]
                if others := [other for other in names + ([name] if by_name else []) if other != listed]:
                    generated["properties"][listed]["x-ferrule-aliases"] = others
        if config.get("extra") == "ignore":
            generated["additionalProperties"] = True
        return generated


class _OutputGenerator(_Generator):
    """Says only what is true of all that the serializer writes."""

    def generate_inner(self, schema: Any) -> Schema:
        generated = super().generate_inner(schema)
        # Bounds hold for what was validated, which is not always what is written.
        if "serialization" in schema or schema["type"] in ("bytes", "function-after", "function-wrap", "lax-or-strict"):
            is_declared = "return_schema" in schema.get("serialization", ()) and has_serializer(schema)
            generated = {key: item for key, item in generated.items() if is_declared or key not in _BOUNDS}
        if isinstance(name := generated.get("format"), str) and name not in _CERTAIN_FORMATS:
            generated = {key: item for key, item in generated.items() if key != "format"}
            if name in _FORMAT_NAMES:
                generated.setdefault("description", _FORMAT_NAMES[name])
        return generated

    def ser_schema(self, schema: Any) -> Schema | None:
        """A serializer without a return annotation may write anything."""
        if "return_schema" not in schema and has_serializer({"serialization": schema}):
            return {}
        return super().ser_schema(schema)

    def is_instance_schema(self, schema: Any) -> Schema:
        return {}

    def set_schema(self, schema: Any) -> Schema:
        """Items that differ can be written alike, as secrets are."""
        return self.list_schema(schema)

    frozenset_schema = set_schema

    def default_schema(self, schema: Any) -> Schema:
        """A default is not validated, so it need not be of the field's type: `a: int = None`."""
        generated = super().default_schema(schema)
        if "default" not in generated:
            return generated
        default = generated["default"]
        kind = _JSON_TYPES.get(type(default), "object")
        forms = generated.get("anyOf", [generated])
        if any(_may_be(form, kind) for form in forms):
            return generated
        declared = {key: item for key, item in generated.items() if key != "default"}
        return {"anyOf": [declared, {"type": kind}], "default": default}


def _may_be(schema: Schema, kind: str) -> bool:
    if "type" not in schema:
        return kind != "null" or is_anything(schema) or None in schema.get("enum", ())
    return schema["type"] == kind or (schema["type"], kind) == ("number", "integer")


def _marked(schema: Node, generated: Schema) -> Schema:
    return generated | _HOOKED if has_hook(schema) else generated


def is_anything(schema: Schema) -> bool:
    return schema.keys().isdisjoint(("type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"))


def listed_name(name: str, field: Node) -> str:
    """The name under which a field is listed for input."""
    return next((path[0] for path in paths_of(name, field) if len(path) == 1), name)


def input_schema(schema: Any) -> Schema:
    return _InputGenerator().generate(schema, "validation")


def output_schema(schema: Any) -> Schema:
    return _OutputGenerator().generate(schema, "serialization")
