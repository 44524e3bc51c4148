"""A server while it is being served: its lifespan, its worker threads and its loop."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from concurrent.futures import wait as wait_for_futures
from typing import TYPE_CHECKING, Any

from ferrule._dual import running_loop
from ferrule._log import logger
from ferrule._native import Call, Pending
from ferrule._pool import Pool
from ferrule._table import Table

if TYPE_CHECKING:
    import asyncio

    from ferrule._loop import Bridge

# How long cancelled handlers get to clean up, and how long an async lifespan gets.
_CLEAN_UP_SECONDS = 0.5
_LIFESPAN_EXIT_SECONDS = 30


class Host:
    """Starts once and stops once. `started` and `stopped` can be waited for from any thread or loop."""

    def __init__(self, table: Table, max_workers: int) -> None:
        self.lifespan_context: Any = None
        self.pool = Pool(table.for_threads, max_workers, self._on_thread)
        self.started = _unstoppable_future()
        self.stopped = _unstoppable_future()
        self.is_stopping = False
        self.process = os.getpid()
        self._table = weakref.ref(table)
        self._loop_mailbox = table.for_loop
        self._context = contextvars.copy_context()
        self._sync_lifespan = contextlib.ExitStack()
        self._has_async_lifespan = False
        self._lock = threading.RLock()
        self._bridge: Future[Bridge] | None = None
        self._keeper: asyncio.Task[None] | threading.Thread | None = None
        self._stop_requested = _unstoppable_future()

    def start(self, lifespan: Callable[[], Any] | None, *, on_running_loop: bool) -> None:
        """Begins to start. Async handlers will run on the running loop, or else on one of our own."""
        try:
            manager: Any = _as_context_manager(lifespan()) if lifespan else contextlib.nullcontext()
            self._has_async_lifespan = not hasattr(manager, "__enter__")
            if not self._has_async_lifespan:
                self.lifespan_context = self._sync_lifespan.enter_context(manager)
                self._context = contextvars.copy_context()
            table = self._table()
            has_async = table is not None and any(handler.is_async for handler in list(table.handlers.values()))
            if on_running_loop or self._has_async_lifespan or has_async:
                self._start_loop(manager if self._has_async_lifespan else None, on_running_loop)
            else:
                self._become_ready()
        except BaseException as error:
            self._end(error)

    def ensure_loop(self) -> Future[Bridge]:
        with self._lock:
            return self._bridge or self._start_loop(None, on_running_loop=False)

    def request_stop(self) -> None:
        with self._lock:
            if self.is_stopping:
                return
            self.is_stopping = True
            self.pool.stop()
            self._stop_requested.set_result(None)

    def stop(self) -> None:
        """Stops, and blocks until the handlers have cleaned up and the lifespan has ended."""
        self.request_stop()
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        self.pool.join(deadline)
        if self._bridge is not None:
            if not self.owns_running_loop():
                extra = _LIFESPAN_EXIT_SECONDS if self._has_async_lifespan else 0.1
                wait_for_futures([self.stopped], max(0, deadline - time.monotonic()) + extra)
            if isinstance(self._keeper, threading.Thread) and self.stopped.done():
                self._keeper.join(_CLEAN_UP_SECONDS)
        self._end(None)

    async def stop_async(self) -> None:
        import asyncio

        if not self.owns_running_loop():
            return await asyncio.to_thread(self.stop)
        self.request_stop()
        return await asyncio.wrap_future(self.stopped)

    def owns_running_loop(self) -> bool:
        bridge = self._bridge
        return bridge is not None and bridge.done() and bridge.result().loop is running_loop()

    async def settled(self, pending: Pending) -> Any:
        """Waits for one of the core's futures, on whichever loop is running."""
        from ferrule import _loop

        if self._bridge is not None and self.owns_running_loop() and not self.is_stopping:
            return await self._bridge.result().settled(pending)
        return await _loop.settled(pending)

    def await_on_loop(self, call: Call, awaitable: Awaitable[Any]) -> None:
        """Finishes a call whose `def` handler returned an awaitable."""
        bridge = self.ensure_loop().result()
        bridge.loop.call_soon_threadsafe(bridge.start, call, contextvars.copy_context(), lambda: awaitable)

    def _on_thread(self, delivery: Any) -> None:
        if (table := self._table()) is None:
            return
        if type(delivery) is Call:
            self._context.copy().run(table.handlers[delivery.token].run, delivery, self)
        else:
            table.take_notice(delivery)

    def _on_loop(self, delivery: Any) -> None:
        if (table := self._table()) is None:
            return
        if type(delivery) is Call:
            start = functools.partial(table.handlers[delivery.token].invoke, delivery, self)
            self._running_bridge.start(delivery, self._context.copy(), start)
        else:
            table.take_notice(delivery)

    def _start_loop(self, lifespan: Any, on_running_loop: bool) -> Future[Bridge]:
        import asyncio

        from ferrule import _loop

        bridge: Future[Bridge] = Future()
        self._bridge = bridge
        keep = functools.partial(self._keep, bridge, lifespan)
        self._keeper = asyncio.ensure_future(keep()) if on_running_loop else _loop.run_in_thread(keep)
        return bridge

    async def _keep(self, bridge: Future[Bridge], lifespan: Any) -> None:
        """Holds the lifespan open. It is one task, as cancel scopes and task groups need."""
        import asyncio

        from ferrule._loop import Bridge

        failure = None
        try:
            async with contextlib.AsyncExitStack() as stack:
                if lifespan is not None:
                    self.lifespan_context = await stack.enter_async_context(lifespan)
                    self._context = contextvars.copy_context()
                self._running_bridge = Bridge(self._loop_mailbox, self._on_loop)
                stack.push_async_callback(self._wind_down)
                bridge.set_result(self._running_bridge)
                self._become_ready()
                # A loop that is closing cancels this task. The lifespan then ends as it would at a stop.
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wrap_future(self._stop_requested)
        except BaseException as error:
            failure = error
        if isinstance(self._keeper, asyncio.Task) or failure is not None:
            self._end(failure)
        else:
            _complete(self.stopped)

    async def _wind_down(self) -> None:
        import asyncio

        self.request_stop()
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        await self._running_bridge.close(_CLEAN_UP_SECONDS)
        if self.pool.is_busy():
            await asyncio.to_thread(self.pool.join, deadline)

    def _become_ready(self) -> None:
        self.pool.grow()
        _complete(self.started)

    def _end(self, failure: BaseException | None) -> None:
        self.request_stop()
        try:
            self._sync_lifespan.close()
        finally:
            if (table := self._table()) is not None:
                table.tidy(table.for_threads)
            if failure is not None and self.started.done():
                logger.error("the lifespan failed", exc_info=failure)
            elif failure is not None:
                self.started.set_exception(failure)
            _complete(self.stopped)


def _unstoppable_future() -> Future[None]:
    """One waiter's cancellation must not reach the others."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


def _complete(future: Future[None]) -> None:
    with contextlib.suppress(InvalidStateError):
        future.set_result(None)


def _as_context_manager(lifespan: Any) -> Any:
    """Takes a generator whose decorator was left out, as well as a context manager."""
    if inspect.isasyncgen(lifespan):
        return contextlib.asynccontextmanager(lambda: lifespan)()
    if inspect.isgenerator(lifespan):
        return contextlib.contextmanager(lambda: lifespan)()
    return lifespan
