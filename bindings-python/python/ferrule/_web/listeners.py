"""Sees an ASGI host begin to stop.

ASGI has no event for that: hosts send `lifespan.shutdown` only after the last response, which a stream never gives.
But each first closes its listeners, and uvicorn, Hypercorn and gunicorn all keep those in a list named `servers`,
in a coroutine on the loop. Looking at them takes no signal handler and patches nothing, and it also works when
the host runs in a thread or stops by itself.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any


class Listeners:
    """Those of the host. There are none under a test client, or before the host has begun to listen."""

    def __init__(self) -> None:
        self._owner: Any = None
        self._servers: list[Any] = []
        self._tried: set[str] = set()

    def find(self, address: Any) -> bool:
        """Looks for the host that has received a request at `address`. True only when it is first found."""
        if self._servers or str(address) in self._tried:
            return False
        self._tried.add(str(address))
        hosts = list(_hosts())
        at_address = [host for host in hosts if address and address[1] in _ports(host[1])]
        self._owner, self._servers = (at_address or hosts or [(None, [])])[0]
        return bool(self._servers)

    def are_closed(self) -> bool:
        return bool(self._servers) and not any(server.is_serving() for server in self._servers)

    def hold_exit_for(self, task: asyncio.Task[None]) -> None:
        """After SIGTERM, uvicorn ends the process as soon as the tasks that it knows of are done."""
        tasks = getattr(getattr(self._owner, "server_state", None), "tasks", None)
        if isinstance(tasks, set):
            tasks.add(task)
            task.add_done_callback(tasks.discard)


def _hosts() -> Iterator[tuple[Any, list[Any]]]:
    for task in asyncio.all_tasks():
        coroutine: Any = task.get_coro()
        while (frame := getattr(coroutine, "cr_frame", None)) is not None:
            owner = frame.f_locals.get("self")
            for servers in (frame.f_locals.get("servers"), getattr(owner, "__dict__", {}).get("servers")):
                if type(servers) is list and servers and all(hasattr(type(item), "is_serving") for item in servers):
                    yield owner, servers
            coroutine = coroutine.cr_await


def _ports(servers: list[Any]) -> list[int]:
    addresses = [socket.getsockname() for server in servers for socket in server.sockets or ()]
    return [address[1] for address in addresses if isinstance(address, tuple)]
