"""The loop on which a runtime runs what is async: the application's, or one of its own."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import wait as wait_for_futures
from typing import TYPE_CHECKING, Any

from ferrule._runtime.lifecycle import complete, new_event
from ferrule._runtime.loop_thread import CallingThread, run_in_thread
from ferrule._util.awaitable import running_loop

if TYPE_CHECKING:
    import asyncio

    from ferrule._runtime.loop_adapter import LoopAdapter

_THREAD_EXIT_SECONDS = 0.5


class HandlerLoop:
    """A runtime that has nothing async never starts this, and so never imports asyncio."""

    def __init__(self, caller: CallingThread | None) -> None:
        # Runs a loop of our own, if it is still waiting when one is needed.
        self._caller = caller
        self.loop: asyncio.AbstractEventLoop | None = None
        self.thread: threading.Thread | None = None
        self.adapter: LoopAdapter | None = None
        # Completes once there is an adapter, or there will never be one.
        self.ready = new_event()
        self._main_task: asyncio.Task[BaseException | None] | None = None
        self._done = new_event()

    def start(
        self,
        main: Callable[[], Coroutine[Any, Any, BaseException | None]],
        context: contextvars.Context,
        on_end: Callable[[BaseException | None], None],
        *,
        on_running_loop: bool,
    ) -> None:
        """Runs `main` as a task, and gives `on_end` the failure that it returns."""
        import asyncio

        from ferrule._runtime.loop_adapter import new_loop

        def ended(task: asyncio.Task[BaseException | None]) -> None:
            on_end(None if task.cancelled() else task.result())
            complete(self._done)

        self.loop = asyncio.get_running_loop() if on_running_loop else new_loop()
        self._main_task = context.run(self.loop.create_task, main())
        self._main_task.add_done_callback(ended)
        if not on_running_loop:
            is_adopted = self._caller is not None and self._caller.adopt(self._main_task)
            self.thread = self._caller.thread if self._caller and is_adopted else run_in_thread(self._main_task)

    def is_current(self) -> bool:
        return self.loop is not None and self.loop is running_loop()

    def needs_this_thread(self) -> bool:
        """Whether the loop turns only while this thread waits in `join`."""
        return self._caller is not None and self._caller.is_current() and self.loop is not None

    def is_closed(self) -> bool:
        return self.loop is not None and self.loop.is_closed()

    def is_abandoned(self) -> bool:
        """Whether the application has closed its loop, so that the main task cannot end by itself."""
        return self.thread is None and self.is_closed()

    def cancel(self) -> None:
        if self.loop is not None and self._main_task is not None and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self._main_task.cancel)

    def join(self, seconds: float) -> None:
        if self._caller is not None and self.needs_this_thread():
            return self._caller.wait(self._done, seconds)
        if self.thread is not None or (self.loop is not None and self.loop.is_running()):
            wait_for_futures([self._done], seconds)
        if self.thread is not None and self._caller is None and self._done.done():
            self.thread.join(_THREAD_EXIT_SECONDS)
        return None

    def release_mailbox(self) -> None:
        """Leaves the mailbox to the next runtime, even if this loop is stuck or gone."""
        if self.adapter is not None:
            self.adapter.release_mailbox()
