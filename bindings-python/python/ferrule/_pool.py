"""The threads that run `def` handlers."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ferrule._log import logger
from ferrule._native import Mailbox

_IDLE_SECONDS = 60


class Pool:
    """Keeps one thread spare while it may grow, so a call never waits behind a slow one."""

    def __init__(self, mailbox: Mailbox, most: int, deliver: Callable[[Any], None]) -> None:
        self._mailbox = mailbox
        self._most = most
        self._deliver = deliver
        self._lock = threading.Lock()
        self._threads: set[threading.Thread] = set()
        # One item for each idle thread. A list, because appending and popping need no lock.
        self._spare: list[None] = []
        # For each paused thread, a way to ask whether its call is cancelled.
        self._paused: set[Callable[[], bool]] = set()
        self._epoch = mailbox.epoch()
        self._stopped = False

    def grow(self) -> None:
        with self._lock:
            if self._spare or self._stopped or self._is_full():
                return
            thread = threading.Thread(target=self._work, name="ferrule-worker", daemon=True)
            self._spare.append(None)
            try:
                thread.start()
            except RuntimeError as error:
                self._spare.pop()
                logger.warning("cannot start another worker: %s", error)
            else:
                self._threads.add(thread)

    @contextlib.contextmanager
    def paused(self, is_cancelled: Callable[[], bool]) -> Iterator[None]:
        """A thread that runs a task or waits for an answer does not count against the limit.

        The core bounds those, but only until they are cancelled, so from then on they count.
        """
        with self._lock:
            self._paused.add(is_cancelled)
        try:
            self.grow()
            yield
        finally:
            with self._lock:
                self._paused.remove(is_cancelled)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        self._mailbox.interrupt()

    def is_busy(self) -> bool:
        return len(self._spare) < len(self._threads)

    def join(self, deadline: float) -> None:
        with self._lock:
            others = self._threads - {threading.current_thread()}
        for thread in others:
            thread.join(max(0, deadline - time.monotonic()))

    def _is_full(self) -> bool:
        excess = len(self._threads) - self._most
        return excess >= 0 and excess >= sum(not is_cancelled() for is_cancelled in self._paused)

    def _work(self) -> None:
        wait, spare, deliver, epoch = self._mailbox.wait, self._spare, self._deliver, self._epoch
        while not self._stopped:
            delivery = wait(_IDLE_SECONDS, epoch)
            if delivery is None:
                if self._retire():
                    return
                continue
            spare.pop()
            if not spare:
                self.grow()
            try:
                deliver(delivery)
            except Exception:
                logger.exception("a worker could not finish a call")
            del delivery
            spare.append(None)

    def _retire(self) -> bool:
        with self._lock:
            self._spare.pop()
            if self._spare:
                self._threads.discard(threading.current_thread())
                return True
            self._spare.append(None)
            return False
