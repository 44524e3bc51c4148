"""Code that runs around a server's handlers."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from ferrule import _native
from ferrule._model.exceptions import own_error
from ferrule._runtime.runner import Executor, Runner
from ferrule._runtime.table import INCLUDERS, HandlerTable
from ferrule._runtime.tracing import traced
from ferrule._server.context import Context
from ferrule._server.handler import Handler
from ferrule._util.awaitable import is_pending


@dataclass
class Call:
    """A call on its way to a handler.

    Attributes:
        kind: `tool`, `resource`, `prompt`, `completion` or `method`.
        name: The name or the URI, as the server that has this middleware knows it.
        arguments: What the handler will be given, checked and converted. Changes are not checked again.
        context: The call's `Context`, with the `lifespan_context` of the server that has this middleware.
        first_round: False when a handler that returned `InputRequired` is entered again. A client cannot forge it.
    """

    kind: str
    name: str
    arguments: dict[str, Any]
    context: Context
    first_round: bool = True


class Next(Protocol):
    """Runs the rest of the middleware and the handler, and gives what they return or raise."""

    def __call__(self, call: Call | None = None, /) -> Awaitable[Any]: ...


Middleware = Callable[[Call, Next], Awaitable[Any]]


class Wrapped(Runner):
    """A handler with the span and the middleware that one call needs around it."""

    def __init__(self, handler: Handler, table: HandlerTable, call: _native.Call, executor: Executor) -> None:
        self._handler = handler
        self.write_like(handler)
        self._table = table
        self._context = Context(call, executor)
        self._layers: list[tuple[Middleware, str, Context]] = []
        for includer, name in call.includers:
            outer = INCLUDERS[includer]
            if middleware := outer.middleware:
                context = Context(call, outer.executor or executor)
                self._layers += [(layer, name, context) for layer in middleware]
        self._layers += [(layer, call.target, self._context) for layer in table.middleware]
        self._is_first_round = not self._layers or call.prove_first_round()

    def run(self, call: _native.Call, executor: Executor) -> None:
        if self._layers:
            executor.finish_on_loop(call, self)
        else:
            super().run(call, executor)

    def invoke(self, call: _native.Call, executor: Executor) -> Any:
        def start() -> Any:
            if not self._layers:
                return self._handler.invoke(call, executor)
            return self._enter(0, call.kind, self._handler.read(call))

        return start() if executor.tracer is None else traced(executor.tracer, call, start)

    async def _enter(self, depth: int, kind: str, arguments: dict[str, Any]) -> Any:
        if depth == len(self._layers):
            apply = functools.partial(self._handler.apply, dict(arguments), self._context)
            try:
                value = apply() if self._handler.is_async else await self._on_worker(apply)
                return await value if is_pending(value) else value
            except Exception as error:
                if (meant := own_error(error)) is error:
                    raise
                raise meant from meant.__cause__
        layer, name, context = self._layers[depth]
        own = Call(kind, name, arguments, context, self._is_first_round)
        return await layer(own, lambda call=None, /: self._enter(depth + 1, kind, (call or own).arguments))

    async def _on_worker(self, function: Callable[[], Any]) -> Any:
        import asyncio

        # An exception travels as a value, because a future cannot hold StopIteration.
        outcome: Future[tuple[Any, BaseException | None]] = Future()
        context = contextvars.copy_context()

        def work() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result((context.run(function), None))
                except BaseException as error:
                    outcome.set_result((None, error))

        with self._table.submit(work):
            value, error = await asyncio.wrap_future(outcome)
        if error is not None:
            raise error
        return value
