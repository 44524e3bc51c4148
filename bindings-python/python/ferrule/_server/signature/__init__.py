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
from ferrule._native import Call, scalar_arguments
from ferrule._server.context import Context
from ferrule._server.dependencies import Dependency
from ferrule._server.signature.docstring import split
from ferrule._server.signature.hints import (
    OMITTED,
    SCALARS,
    Schema,
    all_parts,
    alternatives,
    classes_in,
    description_in,
    fields_in,
    is_scalar_type,
    metadata_of,
    resolved,
)
from ferrule._server.signature.returns import Returns
from ferrule._util.interop import from_wire, refuse_injected

Parameter = inspect.Parameter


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


class _Key(NamedTuple):
    """A key of a typed `**kwargs`, as far as it is like a `Parameter`."""

    name: str
    annotation: Any
    default: Any
    empty: Any = Parameter.empty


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
        self._is_generator = inspect.isgeneratorfunction(self._source) or inspect.isasyncgenfunction(self._source)
        # A handler's items make one result, whereas a dependency yields its value.
        self._collects = self._is_generator and not is_dependency and not self.is_async
        self.is_async |= self._collects and inspect.isasyncgenfunction(self._source)

        self.returns = Returns(signature.return_annotation, self._namespace, getattr(self._source, "__globals__", {}))
        self.context_name: str | None = None
        self.dependencies: dict[str, Dependency] = {}
        self.parameters: list[Parameter] = []
        self.positional = [p for p in signature.parameters.values() if p.kind is p.POSITIONAL_ONLY]
        # The type of what `**kwargs` takes.
        self._others: Any = Parameter.empty
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                self._add_pack(Any if is_dependency else parameter.annotation, bound)
            elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in bound:
                self._add(parameter, is_dependency)
        # What a partial has fixed and what the server fills in are not the client's to set, even through **kwargs.
        self._reserved = bound | {self.context_name, *self.dependencies}
        names = {*signature.parameters, *(parameter.name for parameter in self.parameters)}
        self.description, self._descriptions = split(docstring, names)
        self._descriptions |= {p.name: text for p in self.parameters if (text := description_in(p.annotation))}

    def _add_pack(self, annotation: Any, bound: set[str | None]) -> None:
        """Reads `**kwargs`. With `Unpack[SomeTypedDict]`, each of its keys is a parameter."""
        try:
            hint = resolved(annotation, self._namespace)
        except NameError:
            hint = Any
        if getattr(typing.get_origin(hint), "_name", None) != "Unpack":
            self._others = Any if hint is object or isinstance(hint, typing.ParamSpecKwargs) else hint
            return
        from ferrule._util.validation import keys_of

        for name, (key_hint, is_required) in keys_of(typing.get_args(hint)[0], self._namespace).items():
            if name not in bound:
                default = Parameter.empty if is_required else OMITTED
                # A key need not be an identifier, which `Parameter` would insist on.
                key = _Key(name, key_hint, default)
                self.parameters.append(typing.cast(Parameter, key))

    def _add(self, parameter: Parameter, is_dependency: bool) -> None:
        name, default = parameter.name, parameter.default
        if isinstance(default, Dependency):
            self.dependencies[name] = default
            return
        refuse_injected(self.name, name, [type(default)])
        try:
            hint = resolved(parameter.annotation, self._namespace)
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
        if self._collects:
            function = _collecting_async(function) if self.is_async else _collecting(function)
        is_generator = self._is_generator and not self._collects
        return Callee(function, self.is_async, is_generator, self.context_name, self.positional, self.dependencies)

    def arguments(self) -> tuple[Schema, Callable[[Call], dict[str, Any]]]:
        """The schema of the parameters, and a function that turns a call into their values."""
        listed: dict[str, str] = {}
        reserved = self._reserved
        if all(map(_is_scalar, self.parameters)) and self._others in (Any, Parameter.empty):
            schema, read = self._scalar_schema(), self._scalar_reader()
        else:
            from ferrule._server.signature.arguments import ArgumentReader

            self._refuse_inner_dependencies()
            reader = ArgumentReader(self.name, self.parameters, self._others, self._namespace)
            schema, read, listed, reserved = reader.schema, reader.read, reader.listed_names, reserved | reader.decoys
        for name, text in self._descriptions.items():
            schema.get("properties", {}).get(listed.get(name, name), {}).setdefault("description", text)
        if self._others is Parameter.empty:
            return schema, read
        schema.setdefault("additionalProperties", True)
        return schema, lambda call: {name: value for name, value in read(call).items() if name not in reserved}

    def _refuse_inner_dependencies(self) -> None:
        """Only a parameter is filled in. Inside an argument, the value would be the client's to set."""
        places = [(parameter.name, parameter.annotation, None) for parameter in self.parameters]
        whole = types.GenericAlias(tuple, (self._others, *(hint for _, hint, _ in places)))
        for name, hint, default in [*places, *fields_in(whole, self._namespace)]:
            marks = [default, *all_parts(hint)]
            refuse_injected(self.name, name, map(type, marks))
            if any(isinstance(mark, Dependency) for mark in marks):
                raise TypeError(
                    f"{self.name}: {name!r} uses Depends inside an argument, where a client could set it: "
                    "make it a parameter of its own"
                )

    def unchecked_arguments(self) -> Callable[[Call], dict[str, Any]]:
        """Turns a call into values where a hand-written schema has decided what they are."""
        names, reserved = {parameter.name for parameter in self.parameters}, self._reserved
        # A default that is a `Field(...)` stands for the default inside it.
        fields = {p.name: p.default for p in self.parameters if type(p.default).__name__ == "FieldInfo"}
        optional = {name: field for name, field in fields.items() if not field.is_required()}
        takes_others = self._others is not Parameter.empty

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
            p.name: {**SCALARS[p.annotation], **({} if p.default is p.empty else {"default": p.default})}
            for p in self.parameters
        }
        required = [p.name for p in self.parameters if p.default is p.empty]
        return {"type": "object", "properties": properties, **({"required": required} if required else {})}

    def _scalar_reader(self) -> Callable[[Call], dict[str, Any]]:
        floats, integers = (tuple(p.name for p in self.parameters if p.annotation is cls) for cls in (float, int))
        return functools.partial(scalar_arguments, floats, integers) if floats or integers else Call.arguments

    def output_schema(self) -> Schema | None:
        return self.returns.schema()

    def keep_to_declared_fields(self) -> None:
        self.returns.keep_to_declared_fields()


def _collecting(function: Callable[..., Any]) -> Callable[..., Any]:
    def collect(*arguments: Any, **named: Any) -> Any:
        # A decorator may have collected them already.
        items = function(*arguments, **named)
        return list(items) if inspect.isgenerator(items) else items

    return collect


def _collecting_async(function: Callable[..., Any]) -> Callable[..., Any]:
    async def collect(*arguments: Any, **named: Any) -> Any:
        items = function(*arguments, **named)
        if inspect.isasyncgen(items):
            return [item async for item in items]
        return await items if inspect.isawaitable(items) else items

    return collect


def _is_scalar(parameter: Parameter) -> bool:
    default = parameter.default
    # The last test leaves infinity and NaN, which JSON lacks, to pydantic.
    plain_default = type(default) in (int, str, bool, type(None)) or (type(default) is float and default - default == 0)
    return is_scalar_type(parameter.annotation) and (default is parameter.empty or plain_default)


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
