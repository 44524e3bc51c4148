"""Serves single messages, with no transport."""

from __future__ import annotations

import contextvars
import json
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from ferrule import _native
from ferrule._model.principal import Principal, principal_to_wire
from ferrule._runtime.request_scope import REQUEST_SCOPES, current_call, implied_sender, tokens
from ferrule._runtime.shared import RuntimeRef, SharedRuntime
from ferrule._runtime.table import HandlerTable
from ferrule._util.awaitable import either, wait
from ferrule._util.json import plain
from ferrule.errors import McpError

T = TypeVar("T")
Send = Callable[[_native.Connection, int], _native.Pending]


class _Connection:
    """A connection to the core, and the reference that keeps its handlers running."""

    def __init__(self, server: object, core: _native.Server, reference: RuntimeRef) -> None:
        self.runtime = reference.runtime
        self.native = core.connect()
        self.close = weakref.finalize(server, _disconnect, self.native, reference)


def _disconnect(connection: _native.Connection, reference: RuntimeRef) -> None:
    connection.close()
    reference.release()


class DirectCalls:
    """The first message starts `server`, which runs until `close`, or until it is collected."""

    def __init__(self, core: _native.Server, table: HandlerTable, shared: SharedRuntime) -> None:
        self._core = core
        self._table = table
        self._shared = shared
        self._connection: _Connection | None = None
        # For changing that. A signal handler may close the server while its thread has this.
        self._lock = threading.RLock()

    def handle(self, server: object, message: Any, principal: Principal | None) -> Any:
        return _in_form_of(message, self._exchange(server, _handling(message, principal)))

    async def handle_async(self, server: object, message: Any, principal: Principal | None) -> Any:
        return await self._exchange_async(server, _handling(message, principal), lambda it: _in_form_of(message, it))

    def request(
        self,
        server: object,
        method: str,
        params: dict[str, Any],
        read: Callable[[dict[str, Any]], T],
        principal: Principal | None,
    ) -> T:
        sender = implied_sender() if principal is None else principal_to_wire(principal)

        def send(connection: _native.Connection, tag: int) -> _native.Pending:
            try:
                return connection.request(tag, sender, method, params)
            except ValueError:
                return connection.request(tag, sender, method, plain(params))

        def result(reply: bytes) -> T:
            return read(_result_of(reply))

        return either(lambda: result(self._exchange(server, send)), lambda: self._exchange_async(server, send, result))

    def close(self) -> None:
        if (connection := self._connection) is not None:
            self._close(connection)

    def close_if_on_running_loop(self) -> None:
        if (connection := self._connection) is not None and connection.runtime.loop.is_current():
            self._close(connection)

    def _close(self, connection: _Connection) -> None:
        with self._lock:
            if self._connection is not connection:
                return
            self._connection = None
        connection.close()
        self._table.drain_notices(self._table.for_threads)

    def _usable(self) -> _Connection | None:
        if (connection := self._connection) is not None and connection.runtime.is_stopping:
            self._close(connection)
        return self._connection

    def _connect(self, server: object, reference: RuntimeRef) -> _Connection:
        """Another caller may have connected while this one waited for the lifespan."""
        connection = _Connection(server, self._core, reference)
        with self._lock:
            current = self._connection = self._connection or connection
        if current is not connection:
            connection.close()
        return current

    def _exchange(self, server: object, send: Send) -> Any:
        connection = self._usable() or self._connect(server, self._shared.acquire(server, self._table))
        if connection.runtime.loop.is_current():
            raise RuntimeError("this would block the loop that runs the handlers; await handle_async() instead")
        tag = _new_tag()
        try:
            reply = send(connection.native, tag)
            with connection.runtime.executor.pool.paused(lambda: False):
                return wait(reply)
        finally:
            self._release(connection, tag)

    async def _exchange_async(self, server: object, send: Send, read: Callable[[Any], T]) -> T:
        connection = self._usable() or self._connect(server, await self._shared.acquire_async(server, self._table))
        executor, tag = connection.runtime.executor, _new_tag()
        try:
            if (adapter := executor.current_adapter()) is None:
                return read(await executor.settled(send(connection.native, tag)))
            return read(await adapter.answered(lambda: send(connection.native, tag)))
        finally:
            self._release(connection, tag)

    def _release(self, connection: _Connection, tag: int) -> None:
        if not connection.native.is_outlasted(tag, self._table.for_threads):
            del REQUEST_SCOPES[tag]


def _new_tag() -> int:
    """For a message whose handler will see the caller's context variables."""
    tag = next(tokens)
    REQUEST_SCOPES[tag] = None, contextvars.copy_context()
    return tag


def _handling(message: Any, principal: Principal | None) -> Send:
    sender = current_call() if principal is None else principal_to_wire(principal)
    return lambda connection, tag: connection.handle(tag, sender, _encoded(message))


def _encoded(message: Any) -> bytes:
    if isinstance(message, bytes | bytearray):
        return bytes(message)
    return (message if isinstance(message, str) else json.dumps(message)).encode(errors="surrogatepass")


def _in_form_of(message: Any, reply: bytes | None) -> Any:
    if reply is None or isinstance(message, bytes | bytearray):
        return reply
    return reply.decode() if isinstance(message, str) else _native.parse_json(reply.decode())


def _result_of(reply: bytes) -> dict[str, Any]:
    response = _native.parse_json(reply.decode())
    if "error" in response:
        raise McpError(**response["error"])
    result: dict[str, Any] = response["result"]
    if result["resultType"] != "complete":
        raise RuntimeError("the handler needs another round; use handle() or a client for it")
    return result
