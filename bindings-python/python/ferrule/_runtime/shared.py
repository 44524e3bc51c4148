"""Shares one host among a server's transports, so that its lifespan runs once for all of them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

from ferrule._runtime.runtime import Host
from ferrule._runtime.table import Table

Lifespan = Callable[[], Any] | None


class Lessor:
    """Starts a host for the first lease, and stops it when the last one ends."""

    def __init__(self, max_workers: int) -> None:
        self.host: Host | None = None
        self._max_workers = max_workers
        self._leases = 0
        self._lock = threading.RLock()

    def lease(self, table: Table, lifespan: Lifespan) -> Lease:
        while (lease := self._join(table, lifespan, on_running_loop=False)) is None:
            if self.host is not None:
                self.host.stopped.result()
        try:
            lease.host.check_waiter(blocks=True)
            lease.host.started.result()
        except BaseException:
            lease.release()
            raise
        return lease

    async def lease_async(self, table: Table, lifespan: Lifespan) -> Lease:
        import asyncio

        while (lease := self._join(table, lifespan, on_running_loop=True)) is None:
            if self.host is not None:
                await asyncio.wrap_future(self.host.stopped)
        try:
            lease.host.check_waiter(blocks=False)
            await asyncio.wrap_future(lease.host.started)
        except BaseException:
            lease.release()
            raise
        return lease

    def leave(self, host: Host) -> bool:
        """Whether that was the last lease of the host."""
        with self._lock:
            if host is not self.host or host.process != os.getpid():
                return False
            self._leases -= 1
            host.is_unwanted |= self._leases == 0
            return self._leases == 0

    def _join(self, table: Table, lifespan: Lifespan, *, on_running_loop: bool) -> Lease | None:
        """None while the last host is still stopping, since two lifespans must not overlap."""
        with self._lock:
            if (last := self.host) is not None and not last.stopped.done():
                if last.process != os.getpid():
                    raise RuntimeError("this server was started in another process; fork first, then start serving")
                if not last.is_stopping:
                    self._leases += 1
                    return Lease(self, last)
                if last.is_stranded():
                    last.stop()
                elif on_running_loop or not last.owns_running_loop():
                    return None
                # Waiting would block the very loop on which it has to stop.
                last.make_way()
            self.host, self._leases = (host := Host(table, self._max_workers)), 1
        host.start(lifespan, on_running_loop=on_running_loop)
        return Lease(self, host)


class Lease:
    """Keeps a server's handlers running."""

    def __init__(self, lessor: Lessor, host: Host) -> None:
        self.host = host
        self._lessor = [lessor]

    def release(self) -> None:
        if self._is_last():
            self.host.stop()

    async def release_async(self) -> None:
        if self._is_last():
            await self.host.stop_async()

    def _is_last(self) -> bool:
        try:
            return self._lessor.pop().leave(self.host)
        except IndexError:
            return False
