"""Shares one host among a server's transports, so that its lifespan runs once for all of them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

from ferrule._host import Host
from ferrule._table import Table

Lifespan = Callable[[], Any] | None


class Lessor:
    """Starts a host for the first lease, and stops it when the last one ends."""

    def __init__(self, max_workers: int) -> None:
        self.host: Host | None = None
        self._max_workers = max_workers
        self._leases = 0
        self._lock = threading.RLock()

    def lease(self, table: Table, lifespan: Lifespan) -> Lease:
        if self.host is not None and self.host.is_stopping and not self.host.owns_running_loop():
            self.host.stopped.result()
        lease = self._join(table, lifespan, on_running_loop=False)
        try:
            lease.host.started.result()
        except BaseException:
            lease.release()
            raise
        return lease

    async def lease_async(self, table: Table, lifespan: Lifespan) -> Lease:
        import asyncio

        if self.host is not None and self.host.is_stopping:
            await asyncio.wrap_future(self.host.stopped)
        lease = self._join(table, lifespan, on_running_loop=True)
        try:
            await asyncio.wrap_future(lease.host.started)
        except BaseException:
            self.leave(lease.host)
            raise
        return lease

    def leave(self, host: Host) -> bool:
        """Whether that was the last lease of the host."""
        with self._lock:
            if host is not self.host or host.process != os.getpid():
                return False
            self._leases -= 1
            if self._leases == 0:
                host.request_stop()
            return self._leases == 0

    def _join(self, table: Table, lifespan: Lifespan, *, on_running_loop: bool) -> Lease:
        with self._lock:
            host = self.host
            is_new = host is None or host.is_stopping
            if host is None or is_new:
                self.host, self._leases = (host := Host(table, self._max_workers)), 0
            elif host.process != os.getpid():
                raise RuntimeError("this server was started in another process; fork first, then start serving")
            self._leases += 1
        if is_new:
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
