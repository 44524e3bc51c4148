"""Runs `async def` handlers, and waits for the core's futures, on an asyncio loop. Imported only when needed."""

from __future__ import annotations

import asyncio
import contextlib
import importlib.util
from collections.abc import Callable
from contextvars import Context
from typing import Any, cast

from ferrule._native import Call, Mailbox, Pending, gather_replies
from ferrule._runtime.request_scope import tokens
from ferrule._runtime.runner import Executor, Runner, fail
from ferrule._runtime.watchers import watch

# The loop gets a turn after this many deliveries, however fast they come.
_BATCH = 128


class LoopAdapter:
    """Connects a mailbox to the running loop."""

    def __init__(self, mailbox: Mailbox, deliver: Callable[[Any], None] = lambda _: None) -> None:
        self.loop = asyncio.get_running_loop()
        self._mailbox = mailbox
        self._deliver = deliver
        # What a wake is for: a task to cancel, or a `sleep` to end.
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._sleepers: dict[int, asyncio.Future[None]] = {}
        self._ending: set[asyncio.Task[None]] = set()
        # A list, so that only one of several threads can release it.
        self._unreleased = [mailbox]
        self._watcher = watch(self.loop, mailbox.wake_fd(), self.drain)

    def start(self, call: Call, context: Context, runner: Runner, executor: Executor) -> None:
        token = next(tokens)
        self._tasks[token] = context.run(self.loop.create_task, self._run(token, call, runner, executor))
        call.on_cancel(self._mailbox, token)

    async def settled(self, pending: Pending) -> Any:
        token = next(tokens)
        try:
            while not pending.poll(self._mailbox, token):
                await self.sleep(token)
            return pending.result()
        finally:
            self.forget(token)
            pending.cancel()

    async def answered(self, send: Callable[[], Pending]) -> Any:
        """Like `settled`, for a call that this loop may serve. A quick handler then needs no wake either way."""
        try:
            self._mailbox.expect_take()
            reply = send()
        finally:
            self.drain()
        try:
            await asyncio.sleep(0)
        except BaseException:
            reply.cancel()
            raise
        return reply.result() if reply.is_ready() else await self.settled(reply)

    def sleep(self, token: int) -> asyncio.Future[None]:
        """Lasts until the token's next wake. `forget` the token after the last one."""
        sleeper = self._sleepers[token] = self.loop.create_future()
        return sleeper

    def forget(self, token: int) -> None:
        self._sleepers.pop(token, None)

    def cancel_handlers(self) -> bool:
        """Cancels those that are left. True while any is still cleaning up."""
        for token in list(self._tasks):
            self.wake(token)
        return bool(self._ending)

    def release_mailbox(self) -> None:
        """Takes nothing more from the mailbox. Any thread may call this."""
        with contextlib.suppress(IndexError):
            self._unreleased.pop().close_wake_fd()
        if self.loop.is_closed():
            self._watcher.close()

    def detach(self) -> None:
        self._watcher.close()
        self.release_mailbox()
        for sleeper in self._sleepers.values():
            sleeper.cancel()

    async def _run(self, token: int, call: Call, runner: Runner, executor: Executor) -> None:
        try:
            value = await runner.invoke(call, executor)
            if (runner.dump is not None and type(value) is not runner.scalar) or not call.finish_plain(value):
                runner.finish(call, value)
        except BaseException as error:
            # Even SystemExit ends only the call: raised from a task, it would stop the loop.
            fail(call, error, executor)
        finally:
            self._tasks.pop(token, None)

    def drain(self) -> bool:
        if not self._unreleased:
            self._watcher.close()
            return False
        take, deliver = self._mailbox.take, self._deliver
        calls = 0
        for _ in range(_BATCH):
            delivery = take()
            if delivery is None:
                break
            if type(delivery) is int:
                self.wake(delivery)
            else:
                deliver(delivery)
                calls += 1
        if calls > 1:
            # Their tasks take their first steps in the loop's next turn, and this callback comes after them.
            gather_replies(True)
            self.loop.call_soon(gather_replies, False)
        return delivery is not None

    def wake(self, token: int) -> None:
        if (task := self._tasks.pop(token, None)) is not None:
            task.cancel()
            self._ending.add(task)
            task.add_done_callback(self._ending.discard)
        elif (sleeper := self._sleepers.get(token)) is not None and not sleeper.done():
            sleeper.set_result(None)


async def settled(pending: Pending) -> Any:
    """Waits for the core on a loop that has no adapter of its own."""
    adapter = LoopAdapter(Mailbox())
    try:
        return await adapter.settled(pending)
    finally:
        adapter.detach()


async def wait_while(condition: Callable[[], bool]) -> None:
    """Outlasts cancellations, which anyio repeats at every `await` once a task group has failed."""
    while condition():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0.005)


def new_loop() -> asyncio.AbstractEventLoop:
    """uvloop's if that is installed, since it starts a task in half the time."""
    maker = importlib.import_module("uvloop") if importlib.util.find_spec("uvloop") else asyncio
    return cast(asyncio.AbstractEventLoop, maker.new_event_loop())
