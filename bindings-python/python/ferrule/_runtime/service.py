"""A server as its transports, its clients in memory and its includers use it."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ferrule import _native
from ferrule._runtime.direct import DirectCalls
from ferrule._runtime.lifecycle import Lifecycle
from ferrule._runtime.loop_thread import CallingThread
from ferrule._runtime.shared import RuntimeRef, SharedRuntime
from ferrule._runtime.shutdown import Shutdown
from ferrule._runtime.table import HandlerTable

if TYPE_CHECKING:
    from ferrule._model.auth import Auth


class Service:
    """Keeps its server alive. So the server makes one for each user and keeps none, which would be a cycle."""

    def __init__(
        self,
        server: object,
        name: str,
        core: _native.Server,
        auth: Auth | None,
        table: HandlerTable,
        shared: SharedRuntime,
        direct: DirectCalls,
    ) -> None:
        self.name = name
        self.core = core
        self.auth = auth
        self.table = table
        self._server = server
        self._shared = shared
        self._direct = direct

    def acquire(self, caller: CallingThread | None = None) -> RuntimeRef:
        """Starts the server if need be. Async handlers then run on a loop of its own, and on `caller` if given."""
        return self._shared.acquire(self._server, self.table, caller)

    async def acquire_async(self) -> RuntimeRef:
        """Starts the server if need be. Async handlers then run on the running loop."""
        return await self._shared.acquire_async(self._server, self.table)

    async def run_within(self, stack: contextlib.AsyncExitStack) -> tuple[Lifecycle, Shutdown]:
        reference = await self.acquire_async()
        stack.push_async_callback(reference.release_async)
        return reference.runtime.lifecycle, reference.runtime.shutdown

    def close_direct_calls(self) -> None:
        """Lets the lifespans end that direct calls would keep open on a loop whose application is stopping."""
        self._direct.close_if_on_running_loop()
        for other in self.table.included:
            other.close_direct_calls()
