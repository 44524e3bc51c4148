"""Reads a return annotation: the schema that it gives, and how results are written. It imports pydantic late."""

from __future__ import annotations

import collections.abc
import functools
import types
import typing
from collections.abc import Callable
from typing import Any

from ferrule._model.input_required import InputRequired
from ferrule._model.results import ToolResult, is_result_type
from ferrule._server.signature.hints import (
    SCALARS,
    SEQUENCES,
    Schema,
    alternatives,
    classes_in,
    is_scalar_type,
    mentions_record,
    metadata_of,
    resolved,
    without,
)
from ferrule._util.interop import part_of
from ferrule._util.json import plain

# Gives a result's JSON text as bytes, or else its value in the types that JSON has.
Dump = Callable[[Any], Any]

_AWAITABLES = (collections.abc.Awaitable, collections.abc.Coroutine)
# What these yield is sent as one list.
_ITERABLES = [
    getattr(collections.abc, kind + name) for kind in ("", "Async") for name in ("Iterable", "Iterator", "Generator")
]


class Returns:
    def __init__(self, annotation: Any, namespace: dict[str, Any], module: dict[str, Any]) -> None:
        self._annotation, self._namespace, self._module = annotation, namespace, module
        # Set by `schema` or `keep_to_declared_fields`, if results must be written as the annotation says.
        self.dump: Dump | None = None
        # The class whose instances need no `dump`, if the annotation is `int`, `float` or `bool`.
        self.scalar: type | None = None
        # Takes undeclared fields out of a whole result's structured content.
        self.trim: Dump | None = None

    def schema(self) -> Schema | None:
        """The schema of what the function returns, if that is data."""
        try:
            return self._schema_of(_result_hint(self._annotation, self._namespace))
        except NameError:
            return None

    def _schema_of(self, hint: Any) -> Schema | None:
        options = alternatives(hint)
        if any(_is_opaque(option) for option in options) or all(_is_text(option) for option in options):
            return None
        if is_scalar_type(hint):
            self.scalar, self.dump = hint, functools.partial(_as_scalar, hint)
            return SCALARS[hint]
        from pydantic import PydanticUserError

        from ferrule._server.signature.results import ResultWriter

        try:
            writer = ResultWriter(hint, self._namespace)
        except PydanticUserError:
            return None
        self.dump, self.trim = writer.write, writer.trim if mentions_record(hint) else None
        return writer.schema()

    def keep_to_declared_fields(self) -> None:
        """Has the annotation decide which fields are sent, even though it gives no schema."""
        if self.dump is not None:
            return
        try:
            self.dump, self.trim = _record_writers(self._annotation, self._namespace)
        except NameError:
            # Of the variables around the `def`, only those that the annotation may name are kept alive.
            names = {name: value for name, value in self._namespace.items() if name in str(self._annotation)}
            self.dump, self.trim = _late_writers(self._annotation, self._module, names)


def _result_hint(annotation: Any, namespace: dict[str, Any]) -> Any:
    hint = resolved(annotation, namespace)
    if typing.get_origin(hint) in _AWAITABLES:
        hint = typing.get_args(hint)[-1]
    if (typing.get_origin(hint) or hint) in _ITERABLES:
        hint = types.GenericAlias(list, typing.get_args(hint)[:1] or Any)
    hint = without(hint, _asks_for_input)
    # As in `mcp`, `Annotated[CallToolResult, Model]` gives the type of the structured content.
    if (classes := classes_in(hint)) and all(map(_is_tool_result, classes)):
        return next((mark for mark in metadata_of(hint) if mentions_record(mark)), hint)
    return hint


def _as_scalar(cls: type, value: Any) -> Any:
    if cls is float and type(value) is int:
        return value
    return _scalar_writer(cls)(value)


@functools.cache
def _scalar_writer(cls: type) -> Dump:
    from ferrule._server.signature.results import ResultWriter

    return ResultWriter(cls, {}).write_converted


def _record_writers(annotation: Any, namespace: dict[str, Any]) -> tuple[Dump | None, Dump | None]:
    """`dump` and `trim`, if the annotation declares any fields."""
    whole = _result_hint(annotation, namespace)
    hint = without(whole, is_result_type)
    if not mentions_record(hint):
        return None, None
    from ferrule._server.signature.results import ResultWriter

    writer = ResultWriter(hint, namespace)
    # With `Ticket | ToolResult`, a whole result is one of the declared things, and need not be a ticket.
    return writer.write, None if any(map(_is_tool_result, classes_in(whole))) else writer.trim


def _late_writers(annotation: Any, module: dict[str, Any], known: dict[str, Any]) -> tuple[Dump, Dump]:
    """For a class that is defined further down the module, or imported only for type checkers."""

    @functools.cache
    def writers() -> tuple[Dump | None, Dump | None]:
        from ferrule._server.signature.late_names import with_late_names

        try:
            return with_late_names(functools.partial(_record_writers, annotation), module, known)
        except NameError as error:
            raise TypeError(
                f"cannot tell which fields the return annotation {annotation!r} allows, so none are sent: "
                f"define or import {error.name!r} at run time, or remove the annotation"
            ) from error

    return (lambda value: (writers()[0] or plain)(value)), (lambda content: (writers()[1] or plain)(content))


def _is_tool_result(cls: type) -> bool:
    return issubclass(cls, ToolResult) or part_of(cls) == "tool"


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
