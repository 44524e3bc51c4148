"""Reads a callable: its name, its docstring, its parameters and what it returns."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

from ferrule._model.exceptions import InvalidArguments
from ferrule._model.questions import InputRequired
from ferrule._model.results import is_result_type
from ferrule._native import Call
from ferrule._server.context import Context
from ferrule._server.dependencies import Dependency
from ferrule._server.signature.docstring import split
from ferrule._server.signature.hints import (
    SEQUENCES,
    Schema,
    alternatives,
    classes_in,
    mentions_record,
    metadata_of,
    without,
)
from ferrule._util.interop import from_wire, part_of, refuse_injected
from ferrule._util.json import plain

Parameter = inspect.Parameter

# Tools that use only these start without pydantic, whose import takes longer than everything else together.
_SCALARS: dict[Any, Schema] = {
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    bool: {"type": "boolean"},
    Any: {},
}


class Callee(NamedTuple):
    """What it takes to call a function. A `Signature` is not kept, since it holds the variables around the `def`."""

    function: Callable[..., Any]
    is_async: bool
    is_generator: bool
    context_name: str | None
    positional: list[Parameter]
    dependencies: dict[str, Dependency]

    def call(self, arguments: dict[str, Any], context: Context) -> Any:
        if self.context_name is not None:
            arguments[self.context_name] = context
        return self.function(*[arguments.pop(p.name, p.default) for p in self.positional], **arguments)


class Signature:
    def __init__(self, function: Callable[..., Any], *, is_dependency: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"{function!r} is not callable")
        outer, bound = _without_partials(function)
        self.is_async = inspect.iscoroutinefunction(outer) or inspect.iscoroutinefunction(type(outer).__call__)
        self.name: str = getattr(function, "__name__", None) or getattr(outer, "__name__", type(outer).__name__)
        self._source = _source_of(function)
        self._namespace = _namespace_of(outer, self._source)
        own_doc = None if isinstance(function, functools.partial) else inspect.getdoc(function)
        signature = _dependency_signature(function) if is_dependency else inspect.signature(function)
        docstring = None if is_dependency else own_doc or inspect.getdoc(self._source)
        self.description, self._descriptions = split(docstring, signature.parameters)

        self._returns = signature.return_annotation
        # Set by `output_schema` or `keep_to_declared_fields`, if results must be serialised as the annotation says.
        self.dump: Callable[[Any], Any] | None = None
        self.context_name: str | None = None
        self.dependencies: dict[str, Dependency] = {}
        self.parameters: list[Parameter] = []
        self.positional = [p for p in signature.parameters.values() if p.kind is p.POSITIONAL_ONLY]
        self.takes_others = False
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                self.takes_others = True
            elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in bound:
                self._add(parameter, is_dependency)
        # What a partial has fixed and what the server fills in are not the client's to set, even through **kwargs.
        self._reserved = bound | {self.context_name, *self.dependencies}

    def _add(self, parameter: Parameter, is_dependency: bool) -> None:
        name, default = parameter.name, parameter.default
        if isinstance(default, Dependency):
            self.dependencies[name] = default
            return
        refuse_injected(self.name, name, [type(default)])
        try:
            hint = _resolved(parameter.annotation, self._namespace)
            marks = metadata_of(hint)
        except NameError as error:
            # A library's function or class may be a dependency, with types that only a type checker can see.
            if is_dependency and default is not parameter.empty:
                return
            raise TypeError(f"{self.name}: cannot resolve the type of {name!r}: {error}") from None
        if dependencies := [mark for mark in marks if isinstance(mark, Dependency)]:
            self.dependencies[name] = dependencies[-1]
            return
        refuse_injected(self.name, name, [*map(type, marks), *classes_in(hint)])
        if Context in alternatives(hint):
            self.context_name = name
        elif not is_dependency:
            self.parameters.append(parameter.replace(annotation=hint))
        elif default is parameter.empty:
            raise TypeError(
                f"{self.name}: nothing fills in {name!r}: a dependency takes only a Context, other dependencies "
                "and parameters with defaults"
            )

    def callee(self, function: Callable[..., Any]) -> Callee:
        is_generator = inspect.isgeneratorfunction(self._source) or inspect.isasyncgenfunction(self._source)
        return Callee(function, self.is_async, is_generator, self.context_name, self.positional, self.dependencies)

    def arguments(self) -> tuple[Schema, Callable[[Call], dict[str, Any]]]:
        """The schema of the parameters, and a function that turns a call into their values."""
        if all(_is_scalar(parameter) for parameter in self.parameters):
            schema, read = self._scalar_schema(), self._scalar_reader()
        else:
            from ferrule._server.signature.schemas import arguments_model

            schema, read = arguments_model(self.name, self.parameters, self.takes_others, self._namespace)
        for name, text in self._descriptions.items():
            schema.get("properties", {}).get(name, {}).setdefault("description", text)
        if not self.takes_others:
            return schema, read
        reserved = self._reserved
        schema["additionalProperties"] = True
        return schema, lambda call: {name: value for name, value in read(call).items() if name not in reserved}

    def unchecked_arguments(self) -> Callable[[Call], dict[str, Any]]:
        """Turns a call into values where a hand-written schema has decided what they are."""
        names, reserved = {parameter.name for parameter in self.parameters}, self._reserved
        # A default that is a `Field(...)` stands for the default inside it.
        fields = {p.name: p.default for p in self.parameters if type(p.default).__name__ == "FieldInfo"}
        optional = {name: field for name, field in fields.items() if not field.is_required()}
        takes_others = self.takes_others

        def read(call: Call) -> dict[str, Any]:
            sent = call.arguments().items()
            values = {name: value for name, value in sent if (name not in reserved if takes_others else name in names)}
            for name in fields.keys() - values.keys():
                if name not in optional:
                    raise InvalidArguments(f"{name}: missing")
                values[name] = optional[name].get_default(call_default_factory=True)
            return values

        return read

    def completion_arguments(self) -> Callable[[Call], dict[str, Any]]:
        """Each is a dict, unless its parameter has one of the protocol's classes for a type."""
        read = self.unchecked_arguments()
        absent = {p.name: None for p in self.parameters if p.default is p.empty}
        classes = {p.name: classes_in(p.annotation) for p in self.parameters}
        return lambda call: absent | {name: from_wire(classes.get(name, ()), v) for name, v in read(call).items()}

    def _scalar_schema(self) -> Schema:
        properties = {
            p.name: {**_SCALARS[p.annotation], **({} if p.default is p.empty else {"default": p.default})}
            for p in self.parameters
        }
        required = [p.name for p in self.parameters if p.default is p.empty]
        return {"type": "object", "properties": properties, **({"required": required} if required else {})}

    def _scalar_reader(self) -> Callable[[Call], dict[str, Any]]:
        floats = [p.name for p in self.parameters if p.annotation is float]
        integers = [p.name for p in self.parameters if p.annotation is int]

        def read(call: Call) -> dict[str, Any]:
            values = call.arguments()
            for name in floats:
                if name in values:
                    values[name] = float(values[name])
            for name in integers:
                if type(values.get(name)) is float:
                    raise InvalidArguments(f"{name}: write an integer this large with all its digits")
            return values

        return read if floats or integers else Call.arguments

    def output_schema(self) -> Schema | None:
        """The schema of what the function returns, if that is data."""
        try:
            hint = _result_hint(self._returns, self._namespace)
        except NameError:
            return None
        options = alternatives(hint)
        # As in `mcp`, `Annotated[CallToolResult, Model]` gives the type of the structured content.
        if [part_of(cls) for cls in classes_in(hint)] == ["tool"]:
            hint = next((mark for mark in metadata_of(hint) if mentions_record(mark)), hint)
            options = alternatives(hint)
        if any(_is_opaque(option) for option in options) or all(_is_text(option) for option in options):
            return None
        if _is_scalar_type(hint):
            return _SCALARS[hint]
        from ferrule._server.signature.schemas import output_schema, serializer

        if (schema := output_schema(hint, self._namespace)) is not None:
            self.dump = serializer(hint, self._namespace)
        return schema

    def keep_to_declared_fields(self) -> None:
        """Has the return annotation decide which fields are sent, even though it gives no schema."""
        try:
            self.dump = self.dump or _record_serializer(self._returns, self._namespace)
        except NameError:
            self.dump = _late_serializer(self._returns, getattr(self._source, "__globals__", {}))


def _resolved(annotation: Any, namespace: dict[str, Any]) -> Any:
    if annotation is Parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]


def _result_hint(annotation: Any, namespace: dict[str, Any]) -> Any:
    hint = _resolved(annotation, namespace)
    if typing.get_origin(hint) in _AWAITABLES:
        hint = typing.get_args(hint)[-1]
    return without(hint, _asks_for_input)


def _record_serializer(annotation: Any, namespace: dict[str, Any]) -> Callable[[Any], Any] | None:
    hint = without(_result_hint(annotation, namespace), is_result_type)
    if not mentions_record(hint):
        return None
    from ferrule._server.signature.schemas import serializer

    return serializer(hint, namespace)


def _late_serializer(annotation: Any, module: dict[str, Any]) -> Callable[[Any], Any]:
    """For a class that is defined further down the module, and so is there by the first call."""

    @functools.cache
    def serializer() -> Callable[[Any], Any]:
        try:
            return _record_serializer(annotation, module) or plain
        except NameError:
            return plain

    return lambda value: serializer()(value)


_AWAITABLES = [typing.get_origin(generic) for generic in (typing.Awaitable[Any], typing.Coroutine[Any, Any, Any])]


def _is_scalar_type(hint: Any) -> bool:
    return any(hint is scalar for scalar in _SCALARS)


def _is_scalar(parameter: Parameter) -> bool:
    default = parameter.default
    # The last test leaves infinity and NaN, which JSON lacks, to pydantic.
    plain_default = type(default) in (int, str, bool, type(None)) or (type(default) is float and default - default == 0)
    return _is_scalar_type(parameter.annotation) and (default is parameter.empty or plain_default)


def _asks_for_input(cls: type) -> bool:
    return cls is InputRequired or part_of(cls) == "input_required"


def _is_text(hint: Any) -> bool:
    if typing.get_origin(hint) is typing.Literal:
        return all(type(choice) is str for choice in typing.get_args(hint))
    return getattr(hint, "__supertype__", hint) in (str, type(None), typing.NoReturn)


def _is_opaque(hint: Any, outer: tuple[Any, ...] = ()) -> bool:
    """Whether a value of this type may be content rather than data."""
    if (typing.get_origin(hint) or hint) in SEQUENCES:
        items = [option for item in typing.get_args(hint) or (Any,) for option in alternatives(item)]
        return hint not in outer and any(_is_opaque(item, (*outer, hint)) for item in items if item is not bytes)
    return hint in (Any, object, bytes) or any(map(is_result_type, classes_in(hint)))


def _dependency_signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        # Some built-ins, such as `dict`, have none.
        return inspect.Signature()


def _without_partials(function: Any) -> tuple[Any, set[str | None]]:
    bound: set[str | None] = set()
    while isinstance(function, functools.partial):
        bound.update(function.keywords)
        function = function.func
    return function, bound


def _source_of(function: Any) -> Any:
    """The function that was written with `def`, under any partials, wrappers and objects."""
    source = inspect.unwrap(_without_partials(function)[0])
    if isinstance(source, functools.partial):
        return _source_of(source)
    return source if inspect.isroutine(source) or inspect.isclass(source) else inspect.unwrap(type(source).__call__)


def _namespace_of(function: Any, source: Any) -> dict[str, Any]:
    """What postponed annotations can name: the module's names, the enclosing function's and the class's."""
    module = getattr(source.__init__ if inspect.isclass(source) else source, "__globals__", {})
    namespace = {"Context": Context, **module}
    enclosing = re.findall(r"(\w+)\.<locals>", getattr(source, "__qualname__", ""))
    frame: types.FrameType | None = sys._getframe()
    scopes = []
    while enclosing and frame is not None:
        if frame.f_globals is module and frame.f_code.co_name in enclosing:
            scopes.append(frame.f_locals)
        frame = frame.f_back
    for scope in reversed(scopes):
        namespace |= scope
    for owner in reversed(type(getattr(function, "__self__", function)).__mro__):
        namespace |= {name: value for name, value in vars(owner).items() if isinstance(value, type)}
    return namespace
