"""Runs `async def` handlers, and waits for the core's futures, on an asyncio loop. Imported only when needed."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import threading
from collections.abc import Awaitable, Callable
from contextvars import Context, copy_context
from typing import Any

from ferrule._handler import finish_later
from ferrule._log import logger
from ferrule._native import Call, Mailbox, Pending

# The loop gets a turn after this many deliveries, however fast they come.
_BATCH = 128
_tokens = itertools.count(1)


class Bridge:
    """Connects a mailbox to the running loop."""

    def __init__(self, mailbox: Mailbox, deliver: Callable[[Any], None] = lambda _: None) -> None:
        self.loop = asyncio.get_running_loop()
        self._mailbox = mailbox
        self._deliver = deliver
        # What a wake is for: a task to cancel, or a future of `settled` to complete.
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._sleepers: dict[int, asyncio.Future[None]] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self.loop.add_reader(mailbox.wake_fd(), self._drain)

    def start(self, call: Call, context: Context, start: Callable[[], Awaitable[Any]]) -> None:
        token = next(_tokens)
        self._tasks[token] = context.run(self.loop.create_task, self._run(token, call, start))
        call.on_cancel(self._mailbox, token)

    async def settled(self, pending: Pending) -> Any:
        token = next(_tokens)
        try:
            while not pending.poll(self._mailbox, token):
                self._sleepers[token] = self.loop.create_future()
                await self._sleepers[token]
            return pending.result()
        finally:
            self._sleepers.pop(token, None)
            pending.cancel()

    async def close(self, seconds: float) -> None:
        """Cancels the handlers that are left, and gives them time to clean up."""
        try:
            for token in list(self._tasks):
                self._wake(token)
            if self._ending:
                await asyncio.wait(self._ending, timeout=seconds)
        finally:
            self.detach()

    def detach(self) -> None:
        self.loop.remove_reader(self._mailbox.wake_fd())
        self._mailbox.close_wake_fd()
        for sleeper in self._sleepers.values():
            sleeper.cancel()

    async def _run(self, token: int, call: Call, start: Callable[[], Awaitable[Any]]) -> None:
        try:
            await finish_later(call, start)
        finally:
            self._tasks.pop(token, None)

    def _drain(self) -> None:
        take, deliver = self._mailbox.take, self._deliver
        for _ in range(_BATCH):
            delivery = take()
            if delivery is None:
                return
            if type(delivery) is int:
                self._wake(delivery)
            else:
                deliver(delivery)

    def _wake(self, token: int) -> None:
        if (task := self._tasks.pop(token, None)) is not None:
            task.cancel()
            self._ending.add(task)
            task.add_done_callback(self._ending.discard)
        elif (sleeper := self._sleepers.get(token)) is not None and not sleeper.done():
            sleeper.set_result(None)


async def settled(pending: Pending) -> Any:
    """Waits for the core on a loop that has no bridge of its own."""
    bridge = Bridge(Mailbox())
    try:
        return await bridge.settled(pending)
    finally:
        bridge.detach()


def run_in_thread(main: Callable[[], Awaitable[None]]) -> threading.Thread:
    """Runs `main` on a new loop in a daemon thread, so that a handler that blocks cannot hold up an exit."""

    def run() -> None:
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            asyncio.set_event_loop(loop)
            task = asyncio.ensure_future(main(), loop=loop)
            while not task.done():
                try:
                    loop.run_until_complete(task)
                except (SystemExit, KeyboardInterrupt):
                    logger.exception("a task tried to end the process")
            leftovers = asyncio.all_tasks(loop)
            for leftover in leftovers:
                leftover.cancel()
            if leftovers:
                loop.run_until_complete(asyncio.wait(leftovers, timeout=1))
            loop.run_until_complete(loop.shutdown_asyncgens())

    thread = threading.Thread(target=copy_context().run, args=[run], name="ferrule-loop", daemon=True)
    thread.start()
    return thread
