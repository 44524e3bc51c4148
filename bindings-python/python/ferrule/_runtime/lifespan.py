"""Enters a server's lifespan, and keeps what it yields and the context variables that it sets."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any

from ferrule._runtime.request_scope import CURRENT_CALL


class Lifespan:
    def __init__(self) -> None:
        self.value: Any = None
        # The variables of whoever started the server, and then those that the lifespan has set.
        self.context = contextvars.copy_context()
        # A lifespan acts for the program, even if a handler's call has started it.
        self.context.run(CURRENT_CALL.set, None)
        self.variables: list[tuple[contextvars.ContextVar[Any], Any]] = []
        # The thread or the task that is entering it.
        self.entering: object = None
        self._sync_stack = contextlib.ExitStack()
        # What a sync lifespan sets must not reach whoever happens to start the server.
        self._sync_context = self.context.copy()

    def enter_sync(self, function: Callable[[], Any] | None) -> Any:
        """Enters a sync lifespan. An async one is given back, for `enter_async`."""
        manager: Any = _as_context_manager(function()) if function else contextlib.nullcontext()
        if not hasattr(manager, "__enter__"):
            return manager
        self.entering = threading.current_thread()
        self._sync_context.run(lambda: self._record(self._sync_stack.enter_context(manager)))
        return None

    async def enter_async(self, manager: Any, stack: contextlib.AsyncExitStack) -> None:
        import asyncio

        self.entering = asyncio.current_task()
        self._record(await stack.enter_async_context(manager))

    def exit_sync(self) -> None:
        self._sync_context.run(self._sync_stack.close)

    def _record(self, value: Any) -> None:
        before, after = self.context, contextvars.copy_context()
        self.variables = [item for item in after.items() if before.get(item[0], before) is not item[1]]
        self.value, self.context, self.entering = value, after, None


def _as_context_manager(lifespan: Any) -> Any:
    """Takes a generator whose decorator was left out, as well as a context manager."""
    if inspect.isasyncgen(lifespan):
        return contextlib.asynccontextmanager(lambda: lifespan)()
    if inspect.isgenerator(lifespan):
        return contextlib.contextmanager(lambda: lifespan)()
    return lifespan
