"""The half of `Server` that serves single messages, with no transport."""

from __future__ import annotations

import contextlib
import contextvars
import json
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, overload

from ferrule import _native
from ferrule._model.auth import Principal, principal_to_wire
from ferrule._model.results import PromptResult, ResourceResult, ToolResult
from ferrule._runtime.request_scope import CURRENT_CALL, VISITS, tokens
from ferrule._runtime.shared import Lease
from ferrule._runtime.table import Table
from ferrule._util.awaitable import either, wait
from ferrule._util.json import plain
from ferrule.errors import McpError

T = TypeVar("T")
Send = Callable[[_native.Connection, int], _native.Pending]


class _Line:
    """A connection, and the lease that keeps its handlers running."""

    def __init__(self, owner: object, core: _native.Server, lease: Lease) -> None:
        self.lease = lease
        self.connection = core.connect()
        self.close = weakref.finalize(owner, _hang_up, self.connection, lease)


def _hang_up(connection: _native.Connection, lease: Lease) -> None:
    connection.close()
    lease.release()


class Direct:
    _core: _native.Server
    _table: Table
    _line: _Line | None = None

    def _lease(self) -> Lease:
        raise NotImplementedError

    async def _lease_async(self) -> Lease:
        raise NotImplementedError

    @overload
    def handle(self, message: str, *, principal: Principal | None = None) -> str | None: ...
    @overload
    def handle(self, message: bytes, *, principal: Principal | None = None) -> bytes | None: ...
    @overload
    def handle(self, message: dict[str, Any] | list[Any], *, principal: Principal | None = None) -> Any: ...
    def handle(self, message: Any, *, principal: Principal | None = None) -> Any:
        """Serves one JSON-RPC message, and gives the response in the same form, or None if it has none.

        The first message starts the server and its lifespan; `close` ends them. A server with `auth` needs the
        `principal` whose credentials you have checked.
        """
        return _in_form_of(message, self._exchange(_handling(message, principal)))

    async def handle_async(self, message: Any, *, principal: Principal | None = None) -> Any:
        """Like `handle`. Async handlers run on the caller's loop."""
        reply = await self._exchange_async(_handling(message, principal))
        return _in_form_of(message, reply)

    def call_tool(
        self, name: str, arguments: dict[str, Any] | None = None, *, principal: Principal | None = None
    ) -> ToolResult:
        """Calls a tool as a client would. Await it in async code.

        Without `principal`, a handler calls on behalf of its own caller, and other code may use every tool.
        """
        return self._request("tools/call", {"name": name, "arguments": arguments}, ToolResult.from_wire, principal)

    def read_resource(self, uri: str, *, principal: Principal | None = None) -> ResourceResult:
        """Reads a resource as a client would. Await it in async code."""
        return self._request("resources/read", {"uri": str(uri)}, ResourceResult.from_wire, principal)

    def get_prompt(
        self, name: str, arguments: dict[str, Any] | None = None, *, principal: Principal | None = None
    ) -> PromptResult:
        """Gets a prompt as a client would. Await it in async code."""
        return self._request("prompts/get", {"name": name, "arguments": arguments}, PromptResult.from_wire, principal)

    def close(self) -> None:
        """Ends what `handle` or `call_tool` started. The server can be used again afterwards."""
        line, self._line = self._line, None
        if line is not None:
            line.close()
            self._table.tidy(self._table.for_threads)

    def _close_on_running_loop(self) -> None:
        """Lets the lifespans end that direct calls would keep open on a loop whose application is stopping."""
        if self._line is not None and self._line.lease.host.owns_running_loop():
            self.close()
        for other in self._table.included:
            other._close_on_running_loop()

    def _request(
        self, method: str, params: dict[str, Any], read: Callable[[dict[str, Any]], T], principal: Principal | None
    ) -> T:
        sender = _sender(principal)

        def send(connection: _native.Connection, tag: int) -> _native.Pending:
            return connection.request(tag, sender, method, plain(params))

        async def later() -> T:
            return read(_result_of(await self._exchange_async(send)))

        return either(lambda: read(_result_of(self._exchange(send))), later)

    def _open_line(self) -> _Line | None:
        if self._line is not None and self._line.lease.host.is_stopping:
            self.close()
        return self._line

    def _adopt(self, lease: Lease) -> _Line:
        """Another caller may have opened the line while this one waited for the lifespan."""
        line = _Line(self, self._core, lease)
        if (current := self._line) is None:
            self._line = current = line
        else:
            line.close()
        return current

    def _exchange(self, send: Send) -> Any:
        line = self._open_line() or self._adopt(self._lease())
        if line.lease.host.owns_running_loop():
            raise RuntimeError("this would block the loop that runs the handlers; await handle_async() instead")
        with self._sending(send, line) as reply, line.lease.host.pool.paused(lambda: False):
            return wait(reply)

    async def _exchange_async(self, send: Send) -> Any:
        line = self._open_line() or self._adopt(await self._lease_async())
        with self._sending(send, line) as reply:
            return await line.lease.host.settled(reply)

    @contextlib.contextmanager
    def _sending(self, send: Send, line: _Line) -> Iterator[_native.Pending]:
        """Sends a message, whose handler will see the caller's context variables."""
        tag = next(tokens)
        VISITS[tag] = None, contextvars.copy_context()
        try:
            yield send(line.connection, tag)
        finally:
            if not line.connection.is_outlasted(tag, self._table.for_threads):
                del VISITS[tag]


def _sender(principal: Principal | None) -> object:
    return CURRENT_CALL.get() if principal is None else principal_to_wire(principal)


def _handling(message: Any, principal: Principal | None) -> Send:
    return lambda connection, tag: connection.handle(tag, _sender(principal), _encoded(message))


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
