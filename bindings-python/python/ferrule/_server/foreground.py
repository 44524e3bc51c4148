"""Serves a transport until it ends: on the calling thread for `run`, or on the running loop for `run_async`."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from ferrule import _native
from ferrule._runtime.lifecycle import complete, new_event
from ferrule._runtime.loop_thread import CallingThread
from ferrule._runtime.service import Service
from ferrule._server.stopping import STOP_SIGNALS, Stopper
from ferrule._util.awaitable import running_loop, wait

if TYPE_CHECKING:
    import asyncio

    from ferrule._runtime.runtime import Runtime

Start = Callable[[], _native.Serving]


def refuse_running_loop() -> None:
    if running_loop() is not None:
        raise RuntimeError("run() would block the loop that is running; write `await server.run_async()`")


def run_until_stopped(start: Start, service: Service) -> None:
    """Serves until the transport or the lifespan ends, or Ctrl-C or SIGTERM comes."""
    stopper = Stopper()
    was_cut_short = False
    # Only the main thread's `run` stands for the process.
    ends_process = threading.current_thread() is threading.main_thread()

    def run_forever(loop: asyncio.AbstractEventLoop) -> None:
        with stopper.watching(loop):
            loop.run_forever()

    caller = CallingThread(run_forever)
    with contextlib.suppress(KeyboardInterrupt), stopper.handling(STOP_SIGNALS), contextlib.closing(caller):
        reference = service.acquire(caller)
        runtime = stopper.runtime = reference.runtime
        runtime.runs.append(None)
        try:
            serving = stopper.serving = start()
            caller.wait(_end_of(serving, runtime, stopper))
            was_cut_short = serving.calls_cut_short > 0
            # What handlers have asked of their own server would keep its lifespan open.
            caller.call_on_loop(service.close_direct_calls)
        finally:
            _close(stopper, runtime)
            reference.release()
        if runtime.lifecycle.ended_early.done():
            caller.wait(runtime.lifecycle.stopped)
        if ends_process:
            was_cut_short |= runtime.shutdown.wait_before_exit()
    _raise_early_end(stopper.runtime)
    if was_cut_short and ends_process:
        raise SystemExit(1)


async def run_on_loop(start: Start, service: Service) -> None:
    """Likewise. The program has more to end than the server, so a signal takes its usual effect afterwards."""
    import asyncio

    stopper = Stopper()
    reference = await service.acquire_async()
    runtime = stopper.runtime = reference.runtime
    runtime.runs.append(None)
    try:
        serving = stopper.serving = start()
        with stopper.handling(filter(_is_unhandled, STOP_SIGNALS)), stopper.watching(asyncio.get_running_loop()):
            ended = _end_of(serving, runtime, stopper)
            try:
                await asyncio.wrap_future(ended)
            except asyncio.CancelledError:
                # Clients get an answer to each call, and not only a closed connection.
                serving.request_stop(0)
                await asyncio.wrap_future(ended)
                raise
    finally:
        service.close_direct_calls()
        _close(stopper, runtime)
        await reference.release_async()
    if runtime.lifecycle.ended_early.done():
        await asyncio.wrap_future(runtime.lifecycle.stopped)
    _raise_early_end(runtime)
    if stopper.signals:
        signal.raise_signal(stopper.signals[0])
        # `asyncio.run` turns Ctrl-C into a cancellation, which arrives at the next `await`.
        await asyncio.sleep(0)


def _is_unhandled(number: int) -> bool:
    handler = signal.getsignal(number)
    is_asyncios = getattr(getattr(handler, "func", None), "__module__", None) == "asyncio.runners"
    return is_asyncios or handler in (signal.SIG_DFL, signal.default_int_handler)


def _end_of(serving: _native.Serving, runtime: Runtime, stopper: Stopper) -> Future[None]:
    """Another thread waits for it, since a handler may be blocking this one."""
    runtime.lifecycle.ended_early.add_done_callback(lambda _: serving.request_stop(None))
    pending, ended = serving.ended(), new_event()

    def watch() -> None:
        wait(pending)
        stopper.has_ended = True
        complete(ended)

    threading.Thread(target=watch, name="ferrule-serving", daemon=True).start()
    return ended


def _close(stopper: Stopper, runtime: Runtime) -> None:
    if stopper.serving is not None:
        stopper.serving.close()
        stopper.serving = None
    runtime.runs.pop()


def _raise_early_end(runtime: Runtime | None) -> None:
    if runtime is not None and runtime.lifecycle.ended_early.done():
        raise runtime.lifecycle.failure or RuntimeError("the lifespan ended while the server was running")
