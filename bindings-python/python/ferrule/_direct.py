"""The half of `Server` that serves single messages, with no transport."""

from __future__ import annotations

import contextlib
import contextvars
import json
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, overload

from ferrule import _native
from ferrule._dual import either, wait
from ferrule._host import Host
from ferrule._json import plain
from ferrule._lease import Lease
from ferrule._table import Table
from ferrule._visit import VISITS, tokens
from ferrule.errors import McpError
from ferrule.results import PromptResult, ResourceResult, ToolResult

T = TypeVar("T")
Send = Callable[[_native.Connection, int], _native.Pending]


class _Line:
    """A connection to a running host. If a call on it started that host, it keeps that call's lease."""

    def __init__(self, owner: object, core: _native.Server, host: Host) -> None:
        self.host = host
        self.connection = core.connect()
        self.leases: list[Lease] = []
        self.close = weakref.finalize(owner, _hang_up, self.connection, self.leases)


def _hang_up(connection: _native.Connection, leases: list[Lease]) -> None:
    connection.close()
    for lease in leases:
        lease.release()


class Direct:
    _core: _native.Server
    _table: Table
    _line_lock: threading.RLock
    _line: _Line | None = None

    def _lease(self) -> Lease:
        raise NotImplementedError

    async def _lease_async(self) -> Lease:
        raise NotImplementedError

    @overload
    def handle(self, message: str) -> str | None: ...
    @overload
    def handle(self, message: bytes) -> bytes | None: ...
    @overload
    def handle(self, message: dict[str, Any] | list[Any]) -> Any: ...
    def handle(self, message: Any) -> Any:
        """Serves one JSON-RPC message, and gives the response in the same form, or None if it has none.

        If the server is not running, this starts it and its lifespan; `close` ends them.
        """
        return _in_form_of(message, self._exchange(_handling(message)))

    async def handle_async(self, message: Any) -> Any:
        """Like `handle`. Async handlers run on the caller's loop."""
        reply = await self._exchange_async(_handling(message))
        return _in_form_of(message, reply)

    def call_tool(self, name: str, arguments: dict[str, Any] | None = None) -> ToolResult:
        """Calls a tool as a client would. Await it in async code."""
        return self._request("tools/call", {"name": name, "arguments": arguments}, ToolResult.from_wire)

    def read_resource(self, uri: str) -> ResourceResult:
        """Reads a resource as a client would. Await it in async code."""
        return self._request("resources/read", {"uri": str(uri)}, ResourceResult.from_wire)

    def get_prompt(self, name: str, arguments: dict[str, Any] | None = None) -> PromptResult:
        """Gets a prompt as a client would. Await it in async code."""
        return self._request("prompts/get", {"name": name, "arguments": arguments}, PromptResult.from_wire)

    def close(self) -> None:
        """Ends what `handle` or `call_tool` started. The server can be used again afterwards."""
        with self._line_lock:
            line, self._line = self._line, None
        if line is not None:
            line.close()

    def _request(self, method: str, params: dict[str, Any], read: Callable[[dict[str, Any]], T]) -> T:
        def send(connection: _native.Connection, tag: int) -> _native.Pending:
            return connection.request(tag, method, plain(params))

        async def later() -> T:
            return read(_result_of(await self._exchange_async(send)))

        return either(lambda: read(_result_of(self._exchange(send))), later)

    def _exchange(self, send: Send) -> Any:
        lease = self._lease()
        try:
            if lease.host.owns_running_loop():
                raise RuntimeError("this would block the loop that runs the handlers; await handle_async() instead")
            with self._sending(send, lease) as reply, lease.host.pool.paused(lambda: False):
                return wait(reply)
        finally:
            if not lease.is_first:
                lease.release()

    async def _exchange_async(self, send: Send) -> Any:
        lease = await self._lease_async()
        try:
            with self._sending(send, lease) as reply:
                return await lease.host.settled(reply)
        finally:
            if not lease.is_first:
                await lease.release_async()

    @contextlib.contextmanager
    def _sending(self, send: Send, lease: Lease) -> Iterator[_native.Pending]:
        """Sends a message, whose handler will see the caller's context variables."""
        connection, tag = self._line_for(lease).connection, next(tokens)
        VISITS[tag] = None, contextvars.copy_context()
        try:
            yield send(connection, tag)
        finally:
            if not connection.is_outlasted(tag, self._table.for_threads):
                del VISITS[tag]

    def _line_for(self, lease: Lease) -> _Line:
        with self._line_lock:
            if self._line is None or self._line.host is not lease.host:
                self.close()
                self._line = _Line(self, self._core, lease.host)
            if lease.is_first:
                self._line.leases.append(lease)
            return self._line


def _handling(message: Any) -> Send:
    return lambda connection, tag: connection.handle(tag, _encoded(message))


def _encoded(message: Any) -> bytes:
    if isinstance(message, bytes | bytearray):
        return bytes(message)
    return (message if isinstance(message, str) else json.dumps(message)).encode(errors="surrogatepass")


def _in_form_of(message: Any, reply: bytes | None) -> Any:
    if reply is None or isinstance(message, bytes | bytearray):
        return reply
    return reply.decode() if isinstance(message, str) else json.loads(reply)


def _result_of(reply: bytes) -> dict[str, Any]:
    response = json.loads(reply)
    if "error" in response:
        raise McpError(**response["error"])
    if response["result"]["resultType"] != "complete":
        raise RuntimeError("the handler needs another round; use handle() or a client for it")
    return dict(response["result"])
