"""Shares one runtime among a server's transports, so that its lifespan runs once for all of them."""

from __future__ import annotations

import functools
import os
import threading

from ferrule._runtime.lifecycle import State
from ferrule._runtime.loop_thread import CallingThread
from ferrule._runtime.runtime import Runtime
from ferrule._runtime.table import HandlerTable


class SharedRuntime:
    """Counts references: it starts a runtime for the first, and that stops when the last is released.

    It is given the server and its table each time, since a reference must not keep a dropped server alive.
    """

    def __init__(self, max_workers: int) -> None:
        self.latest: Runtime | None = None
        self._max_workers = max_workers
        self._references = 0
        self._lock = threading.RLock()

    def acquire(self, server: object, table: HandlerTable, caller: CallingThread | None = None) -> RuntimeRef:
        while (reference := self._try_acquire(server, table, caller, on_running_loop=False)) is None:
            if self.latest is not None:
                self.latest.lifecycle.stopped.result()
        try:
            reference.runtime.check_waiter(blocks=True)
            if caller is not None:
                caller.wait(reference.runtime.lifecycle.started)
            reference.runtime.lifecycle.started.result()
        except BaseException:
            reference.release()
            raise
        return reference

    async def acquire_async(self, server: object, table: HandlerTable) -> RuntimeRef:
        import asyncio

        while (reference := self._try_acquire(server, table, None, on_running_loop=True)) is None:
            if self.latest is not None:
                await asyncio.wrap_future(self.latest.lifecycle.stopped)
        try:
            reference.runtime.check_waiter(blocks=False)
            await asyncio.wrap_future(reference.runtime.lifecycle.started)
        except BaseException:
            reference.release()
            raise
        return reference

    def drop_reference(self, runtime: Runtime) -> bool:
        """Whether that was the last one to the runtime."""
        with self._lock:
            if runtime is not self.latest or runtime.process != os.getpid():
                return False
            self._references -= 1
            if self._references == 0:
                runtime.lifecycle.advance(State.DRAINING)
            return self._references == 0

    def _try_acquire(
        self, server: object, table: HandlerTable, caller: CallingThread | None, *, on_running_loop: bool
    ) -> RuntimeRef | None:
        """None while the last runtime is still stopping, since two lifespans must not overlap."""
        with self._lock:
            if (last := self.latest) is not None and last.lifecycle.state is not State.STOPPED:
                if last.process != os.getpid():
                    raise RuntimeError("this server was started in another process; fork first, then start serving")
                if not last.is_stopping:
                    self._references += 1
                    return RuntimeRef(self, last)
                if last.loop.is_abandoned():
                    last.stop()
                elif on_running_loop or not last.loop.is_current():
                    return None
                # Waiting would block the very loop on which it has to stop.
                last.loop.release_mailbox()
            self.latest, self._references = (runtime := Runtime(table, self._max_workers, caller)), 1
        runtime.start(table.lifespan and functools.partial(table.lifespan, server), on_running_loop=on_running_loop)
        return RuntimeRef(self, runtime)


class RuntimeRef:
    """Keeps a server's handlers running."""

    def __init__(self, shared: SharedRuntime, runtime: Runtime) -> None:
        self.runtime = runtime
        # A list, so that only one of several threads can release it.
        self._shared = [shared]

    def release(self) -> None:
        if self._is_last():
            self.runtime.stop()

    async def release_async(self) -> None:
        if self._is_last():
            await self.runtime.stop_async()

    def _is_last(self) -> bool:
        try:
            return self._shared.pop().drop_reference(self.runtime)
        except IndexError:
            return False
