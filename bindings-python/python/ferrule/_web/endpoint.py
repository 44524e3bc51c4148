"""Carries an ASGI host's requests to the core's endpoint, on one loop, from a start to a stop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import ipaddress
from collections.abc import Awaitable, Callable, MutableMapping
from contextvars import copy_context
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ferrule._native import Endpoint, Exchange, Mailbox
from ferrule._runtime.loop_adapter import Bridge
from ferrule._runtime.request_scope import VISITS, Scope, tokens
from ferrule._util.log import logger
from ferrule._web.listeners import Listeners

if TYPE_CHECKING:
    from ferrule._runtime.runtime import Host
    from ferrule._server.server import Server

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Watching for a disconnect takes a task, which costs as much as a quick call. So it begins at a request's second tick.
_TICK_SECONDS = 0.05
# How long a stop waits for the last replies to be sent.
_LAST_WORDS_SECONDS = 0.25
# For a client that has gone. The host's middleware expects a response, and its log shows this.
_CLIENT_CLOSED_REQUEST = 499
_ON_ANOTHER_LOOP = (
    "server %r was started before its application, so its async handlers run on a loop of their own; "
    "use `async with server.start_http()` in the application's lifespan, or `server.close()` after `call_tool`"
)


class _Request:
    __slots__ = ("exchange", "has_body", "is_streaming", "receive", "refusal", "uploader", "watcher")

    def __init__(self, exchange: Exchange, receive: Receive) -> None:
        self.exchange = exchange
        self.receive = receive
        self.has_body = self.is_streaming = False
        # The request's own task, while it waits for some of the body.
        self.uploader: asyncio.Task[Any] | None = None
        self.refusal: Any = None
        self.watcher: asyncio.Task[None] | None = None


class Gateway:
    def __init__(self, server: Server, path: str, options: dict[str, Any], grace: float, has_lifespan: bool) -> None:
        self.is_open = self.is_closed = self.has_failed = False
        self._grace = grace
        self._has_lifespan = has_lifespan
        self._hides_token = server._auth is not None and not server._auth.expose_token
        self._requests: dict[int, _Request] = {}
        self._unwatched: dict[int, _Request] = {}
        # Tags rise, so a request whose tag is below this has seen a tick.
        self._last_tick = 0
        self._address: Any = ()
        self._on_loopback = False
        self._listeners = Listeners()
        self._notices = server._table.for_threads
        self._is_drained = False
        self._opening = asyncio.Event()
        self._draining = asyncio.Event()
        self._closing = asyncio.Event()
        self._failure: BaseException | None = None
        self._keeper = asyncio.ensure_future(self._keep(server, {"path": quote(path), **options}))
        self._keeper.add_done_callback(self._keeper_ended)

    async def opened(self) -> None:
        await self._opening.wait()
        if not self.is_open:
            raise self._failure or RuntimeError("the server stopped as it started")

    async def close(self) -> None:
        self._draining.set()
        self._closing.set()
        await asyncio.wait([self._keeper])

    async def serve(self, scope: Scope, receive: Receive, send: Send, root: str, path: str) -> None:
        address = scope.get("server")
        if address != self._address:
            self._arrive_at(address)
        tag = next(tokens)
        secure = scope.get("scheme") == "https"
        exchange = self._begin(tag, scope["method"], root, _quoted(path), scope["headers"], self._on_loopback, secure)
        request = self._requests[tag] = self._unwatched[tag] = _Request(exchange, receive)
        if self._hides_token:
            scope = {**scope, "headers": [pair for pair in scope["headers"] if pair[0].lower() != b"authorization"]}
        VISITS[tag] = scope, copy_context()
        try:
            step = exchange.step()
            while step is None or step is True:
                if step is None:
                    await self._bridge.sleep(tag)
                else:
                    await _upload(request, self._bridge.loop)
                step = request.refusal or exchange.step()
            status, headers, body = step or (_CLIENT_CLOSED_REQUEST, [], b"")
            await send({"type": "http.response.start", "status": status, "headers": headers})
            if body is None:
                await self._stream(tag, request, send)
            await send({"type": "http.response.body", "body": body or b""})
        except OSError:
            pass  # This is how some hosts say that the client has gone.
        finally:
            del self._requests[tag]
            self._unwatched.pop(tag, None)
            self._bridge.forget(tag)
            exchange.close()
            if request.watcher is not None:
                request.watcher.cancel()
            if not self._is_outlasted(tag, self._notices):
                del VISITS[tag]

    def _arrive_at(self, address: Any) -> None:
        self._address = address
        self._on_loopback = bool(address) and _is_loopback(address[0])
        if self._listeners.find(address) and not self._has_lifespan:
            self._listeners.hold_exit_for(self._keeper)

    async def _stream(self, tag: int, request: _Request, send: Send) -> None:
        request.is_streaming = True
        while (chunk := request.exchange.step()) is not False:
            if chunk is None:
                await self._bridge.sleep(tag)
            else:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def _watch(self, tag: int, request: _Request) -> None:
        while (message := await request.receive())["type"] != "http.disconnect":
            if request.has_body:
                return  # Some middleware gives the body again and again, and so hides the disconnect.
            request.has_body = not message.get("more_body")
        request.exchange.close()
        self._bridge.wake(tag)

    def _tick(self, host: Host) -> None:
        self._ticker = self._bridge.loop.call_later(_TICK_SECONDS, self._tick, host)
        if host.broken.done() and host.failure is not None:
            self.is_open, self.has_failed = False, True
            self._draining.set()
        elif host.is_stopping and (host.stopped.done() or not host.broken.done()):
            self._closing.set()
            self._draining.set()
        if self._listeners.are_closed():
            self._draining.set()
        for tag, request in list(self._unwatched.items()):
            if request.uploader is not None:
                self._check_upload(request, request.uploader)
            elif tag < self._last_tick and (request.has_body or request.is_streaming):
                request.watcher = asyncio.ensure_future(self._watch(tag, self._unwatched.pop(tag)))
        self._last_tick = next(tokens)

    def _check_upload(self, request: _Request, uploader: asyncio.Task[Any]) -> None:
        """Ends the wait for a body that the core has given up on."""
        if self._is_drained:
            request.exchange.break_off()
        if request.refusal is None and isinstance(step := request.exchange.step(), tuple):
            request.refusal = step
            uploader.cancel()

    async def _keep(self, server: Server, options: dict[str, Any]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            lease = await server._lease_async()
            stack.push_async_callback(lease.release_async)
            if self._has_lifespan:
                stack.callback(server._close_on_running_loop)
            if lease.host.has_own_loop:
                logger.warning(_ON_ANOTHER_LOOP, server.name)
            wakes = Mailbox()
            endpoint = Endpoint(server._core, options, wakes)
            stack.callback(endpoint.serving.close)
            self._begin, self._bridge = endpoint.begin, Bridge(wakes)
            self._is_outlasted = endpoint.is_outlasted
            self._tick(lease.host)
            stack.callback(self._shut)
            self.is_open = True
            self._opening.set()

            await self._draining.wait()
            endpoint.serving.request_stop(self._grace)
            await self._bridge.settled(endpoint.serving.ended())
            self._is_drained = True
            if self._has_lifespan:
                await self._closing.wait()
            deadline = self._bridge.loop.time() + _LAST_WORDS_SECONDS
            while self._requests and self._bridge.loop.time() < deadline:
                await asyncio.sleep(0.01)

    def _shut(self) -> None:
        """No exchange may be polled once the endpoint's thread has ended."""
        self.is_open, self.is_closed = False, True
        self._ticker.cancel()
        for tag, request in self._requests.items():
            request.exchange.close()
            self._bridge.wake(tag)
        self._bridge.detach()

    def _keeper_ended(self, keeper: asyncio.Task[None]) -> None:
        self.is_closed = True
        self._failure = None if keeper.cancelled() else keeper.exception()
        if self._failure is not None and self._opening.is_set():
            logger.error("the server did not stop cleanly", exc_info=self._failure)
        self._opening.set()


async def _upload(request: _Request, loop: asyncio.AbstractEventLoop) -> None:
    task = request.uploader = asyncio.current_task(loop)
    try:
        message = await request.receive()
    except asyncio.CancelledError:
        # Python 3.10 does not count cancellations.
        if request.refusal is None or getattr(task, "uncancel", int)() > 0:
            raise
        return
    finally:
        request.uploader = None
    if message["type"] == "http.request":
        request.has_body = not message.get("more_body")
        request.exchange.feed(bytes(message.get("body", b"")), not request.has_body)
    else:
        request.exchange.break_off()


_quoted = functools.lru_cache(maxsize=16)(functools.partial(quote, errors="replace"))


@functools.lru_cache(maxsize=16)
def _is_loopback(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
