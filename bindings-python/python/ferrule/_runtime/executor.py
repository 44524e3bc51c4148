"""Takes calls from a server's mailboxes, and starts each on a worker thread or on the loop."""

from __future__ import annotations

import contextvars
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ferrule._native import Call, Pending
from ferrule._runtime.handler_loop import HandlerLoop
from ferrule._runtime.lifecycle import Lifecycle, State
from ferrule._runtime.lifespan import Lifespan
from ferrule._runtime.pool import Pool
from ferrule._runtime.request_scope import CURRENT_CALL, REQUEST_SCOPES
from ferrule._runtime.runner import Runner
from ferrule._runtime.table import INCLUDERS, HandlerTable

if TYPE_CHECKING:
    import asyncio

    from opentelemetry.trace import Tracer

    from ferrule._runtime.loop_adapter import LoopAdapter


class CallExecutor:
    """The runtime's `Executor`."""

    def __init__(
        self,
        table: HandlerTable,
        max_workers: int,
        lifecycle: Lifecycle,
        loop: HandlerLoop,
        ensure_loop: Callable[[], None],
    ) -> None:
        self.pool = Pool(table.for_threads, max_workers, self._on_thread, self._drain_notices)
        self.lifespan = Lifespan()
        self.tracer: Tracer | None = None
        self._table = weakref.ref(table)
        self._lifecycle = lifecycle
        self._loop = loop
        self._ensure_loop = ensure_loop
        table.for_threads.divert(None)

    def ensure_loop(self) -> asyncio.AbstractEventLoop | None:
        self._ensure_loop()
        return self._loop.loop

    def finish_on_loop(self, call: Call, runner: Runner) -> None:
        self._ensure_loop()
        self._loop.ready.result()
        if (adapter := self._loop.adapter) is None:
            raise RuntimeError("the server is stopping")
        adapter.loop.call_soon_threadsafe(adapter.start, call, contextvars.copy_context(), runner, self)
        # Now that there is a loop, later calls can skip the worker.
        if (table := self._table()) is not None and table.starts_on_loop() and self._lifecycle.state < State.DRAINING:
            table.for_threads.divert(table.for_loop)

    def masking_advice(self, call: Call) -> str:
        # The settings of the outermost server hold.
        table = INCLUDERS.get(call.includers[0][0]) if call.includers else self._table()
        if table is None or call.kind == "callback" or (place := table.masked_at) is None:
            return ""
        table.masked_at = None
        return (
            ". The client is told only the reference. To show it the text, raise ToolError, "
            f"or add mask_errors=False to the Server at {place}"
        )

    def current_adapter(self) -> LoopAdapter | None:
        """That of the handlers' loop, if it is running here and will go on."""
        return self._loop.adapter if self._loop.is_current() and self._lifecycle.state < State.DRAINING else None

    async def settled(self, pending: Pending) -> Any:
        if (adapter := self.current_adapter()) is not None:
            return await adapter.settled(pending)
        from ferrule._runtime.loop_adapter import settled

        return await settled(pending)

    def on_loop(self, delivery: Any) -> None:
        if (table := self._table()) is None or (adapter := self._loop.adapter) is None:
            return
        if type(delivery) is not Call:
            table.take_notice(delivery)
        elif (context := self._context_of(delivery) if delivery.host_tag else self.lifespan.context.copy()) is not None:
            context.run(CURRENT_CALL.set, delivery)
            adapter.start(delivery, context, self._runner_of(delivery, table), self)

    def _on_thread(self, delivery: Any) -> None:
        if (table := self._table()) is None:
            return
        if type(delivery) is not Call:
            table.take_notice(delivery)
        elif (context := self._context_of(delivery) if delivery.host_tag else self.lifespan.context.copy()) is not None:
            context.run(CURRENT_CALL.set, delivery)
            context.run(self._runner_of(delivery, table).run, delivery, self)

    def _drain_notices(self) -> None:
        if (table := self._table()) is not None:
            table.drain_notices(table.for_threads)

    def _runner_of(self, call: Call, table: HandlerTable) -> Runner:
        handler = table.handlers[call.token]
        # A callback, such as the check of a token, is the library's own call and not a client's.
        if (table.is_wrapped or self.tracer) and call.kind != "callback":
            return table.wrap(handler, table, call, self)
        return handler

    def _context_of(self, call: Call) -> contextvars.Context | None:
        """The variables of the caller, then those that the lifespans set. None if the caller has just gone."""
        if (request := REQUEST_SCOPES.get(call.host_tag)) is None:
            return None
        context, variables = request[1].copy(), self.lifespan.variables
        for includer, _ in call.includers[::-1]:
            variables = variables + (INCLUDERS[includer].executor or self).lifespan.variables
        for variable, value in variables:
            if variable not in context:
                context.run(variable.set, value)
        return context
