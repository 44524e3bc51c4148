"""Lets a worker thread use an async context manager, which runs on the server's loop."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from ferrule._server.context import Context
from ferrule.errors import Cancelled

# How often a waiting thread looks whether its call is cancelled or the loop has gone.
_LOOK_SECONDS = 0.05


@contextlib.contextmanager
def entered_on_loop(manager: Any, context: Context) -> Iterator[Any]:
    """One task both enters and leaves `manager`, as cancel scopes and task groups need."""
    if (loop := context._executor.ensure_loop()) is None:
        raise RuntimeError("the server is stopping")
    entered: Future[tuple[Any, contextvars.Context]] = Future()
    # Exceptions travel as values: the thread's to the task, and the task's back.
    released: Future[BaseException | None] = Future()
    ended: Future[BaseException | None] = Future()
    released.set_running_or_notify_cancel()
    tasks: list[asyncio.Task[None]] = []

    async def hold() -> None:
        try:
            async with manager as value:
                entered.set_result((value, contextvars.copy_context()))
                if (failure := await asyncio.wrap_future(released)) is not None:
                    raise failure
        except BaseException as error:
            ended.set_result(error)
        else:
            ended.set_result(None)

    def cancel_entry() -> None:
        if not entered.done():
            tasks[0].cancel()

    def is_over(*futures: Future[Any]) -> bool:
        done, _ = concurrent.futures.wait(futures, _LOOK_SECONDS, concurrent.futures.FIRST_COMPLETED)
        if not done and loop.is_closed():
            raise Cancelled
        return bool(done)

    def raise_failure() -> None:
        while not is_over(ended):
            pass
        if (error := ended.result()) is not None:
            raise Cancelled if isinstance(error, asyncio.CancelledError) else error

    def wait_for_entry() -> None:
        # The entry may wait for an answer from the client, or for what another call holds.
        with context._executor.pool.paused(lambda: context._call.cancelled):
            while not is_over(entered, ended):
                if context._call.cancelled:
                    raise Cancelled

    loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(hold())))
    try:
        wait_for_entry()
        if not entered.done():
            raise_failure()
        value, variables = entered.result()
        for variable, setting in variables.items():
            variable.set(setting)
        yield value
    except BaseException as error:
        released.set_result(error)
        if not loop.is_closed():
            # Two turns, so that the task has taken its first step and can report its end.
            loop.call_soon_threadsafe(loop.call_soon, cancel_entry)
        raise
    else:
        released.set_result(None)
    finally:
        raise_failure()
