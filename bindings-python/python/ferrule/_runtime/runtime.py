"""A server while it is being served: its lifespan, its worker threads and its loop."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import math
import os
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from concurrent.futures import wait as wait_for_futures
from typing import TYPE_CHECKING, Any

from ferrule._native import Call, Pending
from ferrule._runtime.pool import Pool, location_of
from ferrule._runtime.request_scope import CURRENT_CALL, VISITS
from ferrule._runtime.table import Table
from ferrule._runtime.tracing import configured_tracer
from ferrule._server.middleware import INCLUDERS, Wrapped
from ferrule._util.awaitable import running_loop
from ferrule._util.log import logger

if TYPE_CHECKING:
    import asyncio

    from opentelemetry.trace import Tracer

    from ferrule._runtime.loop_adapter import Bridge
    from ferrule._server.handler import Runner

# How long the lifespan stays open for cancelled handlers. With the default grace, this is within Docker's 10 s.
_CLEAN_UP_SECONDS = 4
# How long a process that is about to end waits for them, and how long either lasts when somebody is impatient.
_EXIT_SECONDS = 10
_HURRIED_SECONDS = 1
_LOOP_EXIT_SECONDS = 0.5
_LIFESPAN_EXIT_SECONDS = 30


class Host:
    """Starts once and stops once. `started` and `stopped` can be waited for from any thread or loop.

    If anything is async, one task, the keeper, holds it all open, as cancel scopes and task groups need.
    """

    def __init__(self, table: Table, max_workers: int) -> None:
        self.lifespan_context: Any = None
        self.tracer: Tracer | None = None
        self.pool = Pool(table.for_threads, max_workers, self._on_thread)
        self.started = _unstoppable_future()
        self.stopped = _unstoppable_future()
        # Completes if the lifespan ends before it is asked to, as when one of its background tasks raises.
        self.broken = _unstoppable_future()
        self.failure: BaseException | None = None
        # One item for each `run` that would like the lifespan to stay open while it drains.
        self.runs: list[None] = []
        self.is_unwanted = False
        self.process = os.getpid()
        self._table = weakref.ref(table)
        self._context = contextvars.copy_context()
        # A lifespan acts for the program, even if a handler's call has started it.
        self._context.run(CURRENT_CALL.set, None)
        self._lifespan_variables: list[tuple[contextvars.ContextVar[Any], Any]] = []
        self._sync_lifespan = contextlib.ExitStack()
        # What it sets must not reach whoever happens to start the server.
        self._sync_lifespans_context = self._context.copy()
        self._exit_seconds = 0.1
        self._lock = threading.RLock()
        # The thread or the task that is entering the lifespan.
        self._starter: object = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_thread: threading.Thread | None = None
        self._keeper: asyncio.Task[BaseException | None] | None = None
        self._bridge: Bridge | None = None
        self._loop_ready = _unstoppable_future()
        self._loop_done = _unstoppable_future()
        self._stop_requested = _unstoppable_future()
        self._should_end = _unstoppable_future()
        self._stopped_at = math.inf
        self._is_hurried = False
        self._included: list[Host] = []
        self._stopper_is_waiting = False
        self._is_ending = False

    @property
    def is_stopping(self) -> bool:
        return self.is_unwanted or (self._loop is not None and self._loop.is_closed())

    @property
    def has_own_loop(self) -> bool:
        return self._loop_thread is not None

    def start(self, lifespan: Callable[[], Any] | None, *, on_running_loop: bool) -> None:
        """Begins to start. Async handlers will run on the running loop, or else on one of our own."""
        self._refuse_calls(False)
        try:
            manager: Any = _as_context_manager(lifespan()) if lifespan else contextlib.nullcontext()
            if hasattr(manager, "__enter__"):
                self._starter = threading.current_thread()
                self._sync_lifespans_context.run(self._enter_sync_lifespan, manager)
                manager = None
            if on_running_loop or manager is not None or self._needs_loop():
                self._start_loop(manager, on_running_loop)
            else:
                self._become_ready()
                # Another thread may have registered an async handler just before that.
                if self._needs_loop():
                    self.ensure_loop()
        except BaseException as error:
            self._end(error)

    def check_waiter(self, *, blocks: bool) -> None:
        """Refuses a caller who would wait for ever for the start."""
        if self.started.done():
            return
        on_loop = self.owns_running_loop()
        if self._starter is threading.current_thread() or (on_loop and self._starter is _current_task()):
            raise RuntimeError("a server cannot be used from its own lifespan before that has yielded")
        if on_loop and blocks:
            raise RuntimeError("this would block the loop on which the server is starting")

    def ensure_loop(self) -> None:
        with self._lock:
            if self._loop is None and not self.is_unwanted:
                self._start_loop(None, on_running_loop=False)

    def owns_running_loop(self) -> bool:
        return self._loop is not None and self._loop is running_loop()

    def stop(self) -> None:
        """Stops, and blocks until the handlers have cleaned up and the lifespan has ended, unless on their loop."""
        if self.owns_running_loop():
            return self._request_stop()
        self._stopper_is_waiting = True
        self._request_stop()
        self._join_workers(_CLEAN_UP_SECONDS)
        if self._loop_thread is not None or (self._loop is not None and self._loop.is_running()):
            wait_for_futures([self._loop_done], self._time_left(_CLEAN_UP_SECONDS) + self._exit_seconds)
        if self._loop_thread is not None and self._loop_done.done():
            self._loop_thread.join(_LOOP_EXIT_SECONDS)
        return self._end(None)

    async def stop_async(self) -> None:
        import asyncio

        if not self.owns_running_loop():
            return await asyncio.to_thread(self.stop)
        self._request_stop()
        return await asyncio.wrap_future(self.stopped)

    def hurry(self) -> None:
        """Shortens the waits for handlers that have been cancelled."""
        self._is_hurried = True
        for other in self._included:
            other.hurry()

    def has_workers_left(self) -> bool:
        return bool(self.pool.remaining()) or any(other.has_workers_left() for other in self._included)

    def wait_before_exit(self) -> bool:
        """Waits for handlers that were in a blocking call at the stop. True if any handler had to be interrupted."""
        self._join_workers(_EXIT_SECONDS)
        for thread in self.pool.remaining():
            logger.error("a handler is still running at %s, and will end with the process", location_of(thread))
        included = [other.wait_before_exit() for other in self._included]
        return self.pool.has_interrupted or any(included)

    def make_way(self) -> None:
        """Leaves the mailbox to the next host, even if this one's loop is stuck or gone."""
        if self._bridge is not None:
            self._bridge.let_go()

    def is_stranded(self) -> bool:
        """Whether its loop was closed under it, so that it cannot end by itself."""
        return self._loop_thread is None and self._loop is not None and self._loop.is_closed()

    async def settled(self, pending: Pending) -> Any:
        """Waits for one of the core's futures, on whichever loop is running."""
        from ferrule._runtime import loop_adapter

        if self._bridge is not None and self.owns_running_loop() and not self.is_unwanted:
            return await self._bridge.settled(pending)
        return await loop_adapter.settled(pending)

    def finish_on_loop(self, call: Call, runner: Runner) -> None:
        """Hands a call from a worker thread to the loop."""
        self.ensure_loop()
        self._loop_ready.result()
        if self._bridge is None:
            raise RuntimeError("the server is stopping")
        self._bridge.loop.call_soon_threadsafe(self._bridge.start, call, contextvars.copy_context(), runner, self)

    def _time_left(self, seconds: float) -> float:
        """Of so many seconds from the stop."""
        return max(0, self._stopped_at + (_HURRIED_SECONDS if self._is_hurried else seconds) - time.monotonic())

    def _join_workers(self, seconds: float) -> None:
        while (threads := self.pool.remaining()) and self._time_left(seconds):
            self.pool.interrupt_overdue()
            threads[0].join(0.05)

    def _refuse_calls(self, refuses: bool) -> None:
        if (table := self._table()) is not None:
            table.for_threads.set_refusing(refuses)
            table.for_loop.set_refusing(refuses)

    def _on_thread(self, delivery: Any) -> None:
        if (table := self._table()) is None:
            return
        if type(delivery) is not Call:
            table.take_notice(delivery)
        elif (context := self._context_of(delivery) if delivery.host_tag else self._context.copy()) is not None:
            context.run(CURRENT_CALL.set, delivery)
            context.run(self._handler_of(delivery, table).run, delivery, self)

    def _on_loop(self, delivery: Any) -> None:
        if (table := self._table()) is None or self._bridge is None:
            return
        if type(delivery) is not Call:
            table.take_notice(delivery)
        elif (context := self._context_of(delivery) if delivery.host_tag else self._context.copy()) is not None:
            context.run(CURRENT_CALL.set, delivery)
            self._bridge.start(delivery, context, self._handler_of(delivery, table), self)

    def _handler_of(self, call: Call, table: Table) -> Runner:
        handler = table.handlers[call.token]
        # A callback, such as the check of a token, is the library's own call and not a client's.
        if (table.is_wrapped or self.tracer) and call.kind != "callback":
            return Wrapped(handler, table, call, self)
        return handler

    def _context_of(self, call: Call) -> contextvars.Context | None:
        """The variables of the caller, then those that the lifespans set. None if the caller has just gone."""
        if (visit := VISITS.get(call.host_tag)) is None:
            return None
        context, variables = visit[1].copy(), self._lifespan_variables
        for includer, _ in call.includers[::-1]:
            variables = variables + (INCLUDERS[includer]._lessor.host or self)._lifespan_variables
        for variable, value in variables:
            if variable not in context:
                context.run(variable.set, value)
        return context

    def _enter_sync_lifespan(self, manager: Any) -> None:
        self._keep_lifespan(self._sync_lifespan.enter_context(manager))

    def _keep_lifespan(self, yielded: Any) -> None:
        before, after = self._context, contextvars.copy_context()
        self._lifespan_variables = [item for item in after.items() if before.get(item[0], before) is not item[1]]
        self.lifespan_context, self._context, self._starter = yielded, after, None

    def _needs_loop(self) -> bool:
        table = self._table()
        return table is not None and bool(table.included or any(h.is_async for h in list(table.handlers.values())))

    def _start_loop(self, lifespan: Any, on_running_loop: bool) -> None:
        import asyncio

        from ferrule._runtime.loop_adapter import new_loop, run_in_thread

        self._loop = asyncio.get_running_loop() if on_running_loop else new_loop()
        self._keeper = self._context.copy().run(self._loop.create_task, self._keep(lifespan))
        self._keeper.add_done_callback(self._keeper_ended)
        if not on_running_loop:
            self._loop_thread = run_in_thread(self._keeper)

    async def _keep(self, lifespan: Any) -> BaseException | None:
        import asyncio

        from ferrule._runtime.loop_adapter import wait_while

        try:
            async with contextlib.AsyncExitStack() as stack:
                await self._open(stack, lifespan)
                # A closing loop or a failed task group cancels this task. The lifespan then ends as at a stop.
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wrap_future(self._should_end)
                if not self.is_unwanted:
                    self._refuse_calls(True)
                    _complete(self.broken)
                    self.is_unwanted = True
                    await wait_while(lambda: bool(self.runs))
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            # Not raised: even SystemExit must reach whoever waits for the start, rather than stop the loop.
            return error
        return next((other.failure for other in self._included if other.failure and self.broken.done()), None)

    async def _open(self, stack: contextlib.AsyncExitStack, lifespan: Any) -> None:
        from ferrule._runtime.loop_adapter import Bridge

        if lifespan is not None:
            self._starter, self._exit_seconds = self._keeper, _LIFESPAN_EXIT_SECONDS
            self._keep_lifespan(await stack.enter_async_context(lifespan))
        if (table := self._table()) is None:
            raise RuntimeError("the server is gone")
        for other in table.included:
            self._exit_seconds = _LIFESPAN_EXIT_SECONDS
            lease = await other._lease_async()
            stack.push_async_callback(lease.release_async)
            self._included.append(lease.host)
            lease.host.broken.add_done_callback(functools.partial(_pass_on, self._should_end))
        self._bridge = Bridge(table.for_loop, self._on_loop)
        stack.push_async_callback(self._wind_down, self._bridge)
        _complete(self._loop_ready)
        self._become_ready()

    async def _wind_down(self, bridge: Bridge) -> None:
        from ferrule._runtime.loop_adapter import wait_while

        def is_unwinding() -> bool:
            self.pool.interrupt_overdue()
            return bool((bridge.cancel_handlers() or self.pool.remaining()) and self._time_left(_CLEAN_UP_SECONDS))

        self._request_stop()
        try:
            # Not joined from another thread: none can be started once the interpreter is exiting.
            await wait_while(is_unwinding)
        finally:
            bridge.detach()

    def _keeper_ended(self, keeper: asyncio.Task[BaseException | None]) -> None:
        self._report(None if keeper.cancelled() else keeper.result())
        # A sync lifespan should end on the thread where it began, which is seldom our own loop's.
        if self._loop_thread is None or not self._stopper_is_waiting:
            self._end(None)
        _complete(self._loop_done)

    def _become_ready(self) -> None:
        self.tracer = configured_tracer()
        self.pool.grow()
        _complete(self.started)

    def _request_stop(self) -> None:
        with self._lock:
            if self._stop_requested.done():
                return
            self.is_unwanted, self._stopped_at = True, time.monotonic()
            self.pool.stop()
            self._stop_requested.set_result(None)
            _complete(self._should_end)
            if self._loop is None:
                _complete(self._loop_ready)
            elif self._keeper is not None and not self.started.done() and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._keeper.cancel)

    def _report(self, failure: BaseException | None) -> None:
        self.is_unwanted = True
        if not self.started.done():
            with contextlib.suppress(InvalidStateError):
                self.started.set_exception(failure or RuntimeError("the server stopped as it started"))
        elif failure is not None:
            self.failure = failure
            logger.error("the lifespan failed", exc_info=failure)

    def _end(self, failure: BaseException | None) -> None:
        with self._lock:
            if self._is_ending:
                return
            self._is_ending = True
        self._request_stop()
        self._report(failure)
        self.make_way()
        try:
            self._sync_lifespans_context.run(self._sync_lifespan.close)
        finally:
            if (table := self._table()) is not None:
                table.tidy(table.for_threads)
            _complete(self._loop_ready)
            _complete(self.stopped)


def _current_task() -> object:
    import asyncio

    return asyncio.current_task() or object()


def _unstoppable_future() -> Future[None]:
    """One waiter's cancellation must not reach the others."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


def _complete(future: Future[None]) -> None:
    with contextlib.suppress(InvalidStateError):
        future.set_result(None)


def _pass_on(future: Future[None], _: Future[None]) -> None:
    _complete(future)


def _as_context_manager(lifespan: Any) -> Any:
    """Takes a generator whose decorator was left out, as well as a context manager."""
    if inspect.isasyncgen(lifespan):
        return contextlib.asynccontextmanager(lambda: lifespan)()
    if inspect.isgenerator(lifespan):
        return contextlib.contextmanager(lambda: lifespan)()
    return lifespan
