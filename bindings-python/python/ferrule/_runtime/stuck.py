"""Finds the `def` handlers that run on after a cancellation or a timeout. Python cannot end their threads."""

from __future__ import annotations

import sys
import threading
import time
from collections import Counter
from collections.abc import Mapping

from ferrule._native import Call
from ferrule._util.log import logger

# How long a cancelled handler has to end before it counts as stuck.
_GRACE_SECONDS = 1
_LOG_INTERVAL_SECONDS = 10
# As multiples of `max_workers`: the stuck calls of one handler at which nobody may call it, and the stuck threads
# that are replaced. One principal is refused before it can reach the first.
_MOST_PER_HANDLER = 2
_MOST_REPLACED = 4


class StuckCalls:
    """Only the pool's monitor updates this, with the pool's lock."""

    def __init__(self, max_workers: int) -> None:
        # The stuck threads that no longer count as workers.
        self.replaced: set[threading.Thread] = set()
        self._max_workers = max_workers
        # Each cancelled call that still runs, and when it was first seen so.
        self._cancelled: dict[threading.Thread, tuple[Call, float]] = {}
        # Their number by the handler's token, and then by subject.
        self._counts: dict[int, Counter[str | None]] = {}
        self._logged_at: dict[int, float] = {}

    def update(self, running: Mapping[threading.Thread, object]) -> list[threading.Thread]:
        """Takes what each thread is running, and gives those that are to be replaced from now on."""
        now, known, self._cancelled = time.monotonic(), self._cancelled, {}
        counts: dict[int, Counter[str | None]] = {}
        for thread, call in running.items():
            if isinstance(call, Call) and call.cancelled:
                self._cancelled[thread] = known[thread] if known.get(thread, [None])[0] is call else (call, now)
                counts.setdefault(call.token, Counter())[_subject_of(call)] += 1
        self._counts = counts
        self._logged_at = {token: at for token, at in self._logged_at.items() if now - at < _LOG_INTERVAL_SECONDS}
        stuck = [thread for thread, (_, since) in self._cancelled.items() if now - since >= _GRACE_SECONDS]
        self.replaced.intersection_update(stuck)
        # A limit of one promises that no two handlers run at once.
        room = 0 if self._max_workers == 1 else _MOST_REPLACED * self._max_workers - len(self.replaced)
        further = [thread for thread in stuck if thread not in self.replaced][:room]
        self.replaced.update(further)
        return further

    def report(self) -> None:
        """Names each stuck handler in the log, and again now and then while it stays so."""
        now = time.monotonic()
        for thread, (call, since) in self._cancelled.items():
            if now - since >= _GRACE_SECONDS and call.token not in self._logged_at:
                self._logged_at[call.token] = now
                logger.warning(
                    "%s %r is stuck at %s: it was cancelled or timed out, and still runs (calls: %d)",
                    *(call.kind, call.target, location_of(thread), self._counts[call.token].total()),
                )

    def refuses(self, call: object) -> bool:
        """Answers a call whose handler has too many stuck calls already, and says whether it did."""
        if not isinstance(call, Call) or (counts := self._counts.get(call.token)) is None:
            return False
        if counts[_subject_of(call)] < self._max_workers and counts.total() < _MOST_PER_HANDLER * self._max_workers:
            return False
        call.overloaded("max_workers", f"Too many earlier calls of this {call.kind} are stuck")
        return True


def _subject_of(call: Call) -> str | None:
    principal = call.principal
    return None if principal is None else principal["subject"]


def location_of(thread: threading.Thread) -> str:
    frame = sys._current_frames().get(thread.ident or 0)
    return "its end" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}"
