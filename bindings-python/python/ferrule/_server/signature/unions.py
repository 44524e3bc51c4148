"""Bounds pydantic's work on recursive unions.

Pydantic tries each choice of a union without a discriminator in full, and keeps the errors of all. Where several
choices hold the union again, time and memory multiply with each level. Such a union is replaced here by a function,
which looks at each value once and keeps only the errors of the choice that comes closest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pydantic_core import (
    ErrorDetails,
    PydanticCustomError,
    SchemaSerializer,
    SchemaValidator,
    ValidationError,
    core_schema,
)

from ferrule._server.signature.core_schemas import Node, choices_of, walk, with_children, without_prebuilt
from ferrule._util.validation import MOST_PROBLEMS

Function = Callable[[Any], Any]

_ARRAYS = {"list", "tuple", "set", "frozenset"}
# By the ids of the union and the value. Each entry holds its value, so that the id is not used again.
_outcomes: ContextVar[dict[tuple[int, int], tuple[Any, Any, Exception | None]]] = ContextVar("outcomes")


def multiplies_work(schema: Node) -> bool:
    return bool(_Recursion(schema).unions)


def bounded_validator(schema: Any) -> SchemaValidator | None:
    """A validator for a core schema, or None if pydantic's own is safe."""

    def compile_union(union: Any, config: Any) -> Function:
        validator = SchemaValidator(union, config)

        def validate(value: Any) -> Any:
            try:
                # Strictness would refuse a date as text, which JSON has to use. The core has checked the types.
                return validator.validate_python(value, strict=False)
            except ValidationError as error:
                raise _closest(error) from None

        return validate

    recursion = _Recursion(schema)
    if not recursion.unions:
        return None
    with without_prebuilt(schema):
        stand_in = core_schema.no_info_plain_validator_function
        return SchemaValidator(_replace_unions(schema, recursion, None, stand_in, compile_union))


def bounded_serializer(schema: Any, config: Any, **options: Any) -> SchemaSerializer | None:
    """The same for results, written with `options`. Only TypedDicts need it, since a class tells the others apart."""

    def compile_union(union: Any, own_config: Any) -> Function:
        return functools.partial(SchemaSerializer(union, own_config | config).to_python, **options)

    def stand_in(function: Function, ref: str | None) -> Any:
        return core_schema.any_schema(ref=ref, serialization=core_schema.plain_serializer_function_ser_schema(function))

    recursion = _Recursion(schema)
    if not any(recursion.kinds(union).count("typed-dict") > 1 for union in recursion.unions.values()):
        return None
    with without_prebuilt(schema):
        return SchemaSerializer(_replace_unions(schema, recursion, config, stand_in, compile_union), config)


def _replace_unions(
    schema: Node,
    recursion: _Recursion,
    config: Any,
    stand_in: Callable[..., Any],
    compile_union: Callable[[Any, Any], Function],
) -> Any:
    """A copy of a schema, in which a function stands for each union that multiplies work."""
    functions = {key: _Remembering() for key in recursion.unions}
    configs: dict[int, Any] = {}

    def rewrite(value: Node, config: Any, is_in_function: bool) -> Any:
        config = value.get("config", config)
        if id(value) in functions:
            configs[id(value)] = config
            return stand_in(functions[id(value)], ref=value.get("ref"))
        copy = with_children(value, lambda child: rewrite(child, config, is_in_function))
        if is_in_function and copy["type"] == "json-or-python":
            # A function is given Python objects, but they are still what JSON holds.
            copy["python_schema"] = copy["json_schema"]
        return copy

    whole = rewrite(schema, config, False)
    definitions = [rewrite(definition, config, True) for definition in schema["definitions"]]
    # The unions come outermost first, so each has had its config noted.
    for key, original in recursion.unions.items():
        union: Any = {name: value for name, value in original.items() if name != "ref"}
        # Numbered labels tell the errors of the choices apart.
        union["choices"] = [(rewrite(it, configs[key], True), str(n)) for n, it in enumerate(choices_of(original))]
        functions[key].function = compile_union(core_schema.definitions_schema(union, definitions), configs[key])
    return whole


class _Remembering:
    """Calls its function once for each list or dict, for as long as the outermost such call lasts."""

    function: Function

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict | list):
            return self.function(value)
        outcomes = _outcomes.get(None)
        if outcomes is None:
            token = _outcomes.set({})
            try:
                return self.function(value)
            finally:
                _outcomes.reset(token)
        key = (id(self), id(value))
        if key not in outcomes:
            try:
                outcomes[key] = (value, self.function(value), None)
            except Exception as error:
                outcomes[key] = (value, None, error)
        _, result, failure = outcomes[key]
        if failure is not None:
            raise failure
        return result


def _closest(error: ValidationError) -> ValidationError:
    """The first errors of the choice that the value resembles most."""
    by_choice: dict[Any, list[ErrorDetails]] = {}
    for problem in error.errors(include_url=False, include_context=False):
        by_choice.setdefault(problem["loc"][:1], []).append(problem)

    def resemblance(problems: list[ErrorDetails]) -> tuple[bool, int]:
        near = [problem["type"] for problem in problems if len(problem["loc"]) <= 2]
        is_other = any(
            kind in ("literal_error", "missing", "extra_forbidden") or kind.endswith("_type") for kind in near
        )
        return not is_other, max(len(problem["loc"]) for problem in problems)

    problems: list[Any] = [
        {"type": PydanticCustomError(p["type"], p["msg"]), "loc": p["loc"][1:], "input": p["input"]}
        for p in max(by_choice.values(), key=resemblance)[:MOST_PROBLEMS]
    ]
    return ValidationError.from_exception_data(error.title, problems)


class _Recursion:
    """Finds the unions in which two choices that can be nested without end may both look into one value."""

    def __init__(self, schema: Node) -> None:
        self._definitions = {definition["ref"]: definition for definition in schema.get("definitions", ())}
        self._endless = {ref: _references(definition) for ref, definition in self._definitions.items()}
        while finite := [ref for ref, targets in self._endless.items() if targets.isdisjoint(self._endless)]:
            for ref in finite:
                del self._endless[ref]
        nodes = walk(schema) if self._endless else ()
        self.unions = {id(node): node for node in nodes if node["type"] == "union" and self._multiplies(node)}

    def kinds(self, union: Node) -> list[str]:
        """The type of each endless choice."""
        endless = [choice for choice in choices_of(union) if not _references(choice).isdisjoint(self._endless)]
        return [self._definitions.get(choice.get("schema_ref"), choice)["type"] for choice in endless]

    def _multiplies(self, union: Node) -> bool:
        kinds = self.kinds(union)
        is_array_or_object = _ARRAYS.intersection(kinds) and {"dict", "model", "dataclass", "typed-dict"} & {*kinds}
        return len(kinds) > (2 if is_array_or_object else 1)


def _references(schema: Node) -> set[str]:
    return {node["schema_ref"] for node in walk(schema) if node["type"] == "definition-ref"}
