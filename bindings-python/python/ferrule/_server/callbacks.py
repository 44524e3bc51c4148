"""Runs the user's routes and rules of visibility as handlers."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from ferrule._model.http import HttpRequest, response_to_wire
from ferrule._server.context import Context
from ferrule._server.dependencies import Dependency
from ferrule._server.handler import Handler
from ferrule._server.signature import Signature
from ferrule._util.awaitable import is_pending


@dataclass(frozen=True)
class Entry:
    """Something that a server offers, as a function with `@server.visible` sees it.

    Attributes:
        kind: What it is. A template is a `resource`.
        name: The name, URI or template, as the server that has the rule knows it.
        tags: The `tags` that it was registered with.
    """

    kind: Literal["tool", "resource", "prompt", "method"]
    name: str
    tags: frozenset[str]


def rule_handler(rule: Callable[[Entry, Context], Any]) -> Handler:
    def read(wire: dict[str, Any], ctx: Context) -> tuple[Any, ...]:
        return Entry(wire["kind"], wire["name"], frozenset(wire["tags"])), ctx

    return _handler(rule, ("entry", "ctx"), read, lambda answer, _: bool(answer))


def route_handler(function: Callable[[HttpRequest], Any]) -> Handler:
    def read(wire: dict[str, Any], ctx: Context) -> tuple[Any, ...]:
        return (HttpRequest(wire, ctx.headers, ctx.principal),)

    return _handler(function, ("request",), read, lambda value, ctx: ctx._call.finish_result(response_to_wire(value)))


def _handler(
    function: Callable[..., Any],
    parameters: tuple[str, ...],
    read: Callable[[dict[str, Any], Context], tuple[Any, ...]],
    write: Callable[[Any, Context], Any],
) -> Handler:
    try:
        signature = inspect.signature(function)
        signature.bind(*parameters)
    except TypeError:
        raise TypeError(f"{getattr(function, '__name__', function)} must take ({', '.join(parameters)})") from None
    # A check of access that is written as a dependency must not be skipped in silence.
    for name, parameter in signature.parameters.items():
        marks = [parameter.default, *getattr(parameter.annotation, "__metadata__", ())]
        if any(isinstance(mark, Dependency) or type(mark).__name__ in ("Depends", "Security") for mark in marks):
            raise TypeError(f"{name!r}: a route or a rule cannot use Depends; call that function in its body")

    async def settled(value: Awaitable[Any], ctx: Context) -> Any:
        return write(await value, ctx)

    def on_thread(wire: Any, ctx: Context) -> Any:
        value = function(*read(wire, ctx))
        return settled(value, ctx) if is_pending(value) else write(value, ctx)

    async def on_loop(wire: Any, ctx: Context) -> Any:
        return await settled(function(*read(wire, ctx)), ctx)

    serve = on_loop if inspect.iscoroutinefunction(function) else on_thread
    return Handler(serve, Signature(serve), lambda call: {"wire": call.arguments()})
