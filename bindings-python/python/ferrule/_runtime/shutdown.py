"""How long cancelled handlers are waited for after a stop."""

from __future__ import annotations

import math
import time

from ferrule._runtime.pool import Pool
from ferrule._runtime.stuck import location_of
from ferrule._util.log import logger

# How long the lifespan stays open for cancelled handlers. With the default grace, this is within Docker's 10 s.
_CLEAN_UP_SECONDS = 4
# How long a process that is about to end waits for them.
_EXIT_SECONDS = 10
# How long either wait lasts after a second signal.
_SHORTENED_SECONDS = 1


class Shutdown:
    def __init__(self, pool: Pool) -> None:
        # Those of the included servers.
        self.included: list[Shutdown] = []
        self._pool = pool
        self._began_at = math.inf
        self._is_shortened = False

    def begin(self) -> None:
        self._began_at = time.monotonic()
        self._pool.stop()

    def shorten(self) -> None:
        self._is_shortened = True
        for other in self.included:
            other.shorten()

    def time_left(self, seconds: float = _CLEAN_UP_SECONDS) -> float:
        """Of so many seconds from the stop."""
        return max(0, self._began_at + (_SHORTENED_SECONDS if self._is_shortened else seconds) - time.monotonic())

    def join_workers(self, seconds: float = _CLEAN_UP_SECONDS) -> None:
        while (threads := self._pool.remaining()) and self.time_left(seconds):
            self._pool.interrupt_overdue()
            threads[0].join(0.05)

    def has_workers_left(self) -> bool:
        return bool(self._pool.remaining()) or any(other.has_workers_left() for other in self.included)

    def wait_before_exit(self) -> bool:
        """Waits for handlers that were in a blocking call at the stop. True if any handler had to be interrupted."""
        self.join_workers(_EXIT_SECONDS)
        for thread in self._pool.remaining():
            logger.error("a handler is still running at %s, and will end with the process", location_of(thread))
        included = [other.wait_before_exit() for other in self.included]
        return self._pool.has_interrupted or any(included)
