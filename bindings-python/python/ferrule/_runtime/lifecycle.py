"""The state of a runtime, and the events that others wait for."""

from __future__ import annotations

import contextlib
import enum
import threading
from concurrent.futures import Future, InvalidStateError

from ferrule._util.log import logger


class State(enum.IntEnum):
    """A runtime goes through these in order. It may skip some, and never goes back."""

    # The lifespan is being entered.
    STARTING = 0
    RUNNING = 1
    # It takes no new user: the last has left, or the lifespan is ending by itself.
    DRAINING = 2
    # Handlers have been cancelled and are cleaning up. An async lifespan ends after them.
    STOPPING = 3
    # A sync lifespan is ending.
    CLOSING = 4
    STOPPED = 5


class Lifecycle:
    """Its futures can be waited for from any thread or loop."""

    def __init__(self) -> None:
        self.state = State.STARTING
        self.started = new_event()
        self.stopped = new_event()
        # Completes if the lifespan ends before it is asked to, as when one of its background tasks raises.
        self.ended_early = new_event()
        self.failure: BaseException | None = None
        self._lock = threading.RLock()

    def advance(self, state: State) -> bool:
        """False if the runtime has reached that state already."""
        with self._lock:
            is_new = self.state < state
            if is_new:
                self.state = state
        if state is State.RUNNING:
            complete(self.started)
        elif state is State.STOPPED:
            complete(self.stopped)
        return is_new

    def report_end(self, failure: BaseException | None) -> None:
        """Gives the failure to whoever waits for the start, or else to the log."""
        self.advance(State.DRAINING)
        if not self.started.done():
            with contextlib.suppress(InvalidStateError):
                self.started.set_exception(failure or RuntimeError("the server stopped as it started"))
        elif failure is not None:
            self.failure = failure
            logger.error("the lifespan failed", exc_info=failure)


def new_event() -> Future[None]:
    """One waiter's cancellation must not reach the others."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


def complete(event: Future[None]) -> None:
    with contextlib.suppress(InvalidStateError):
        event.set_result(None)
