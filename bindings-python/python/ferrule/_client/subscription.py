"""A client's subscription to a server's changes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ferrule import _native
from ferrule._client.driver import Driver, block_on
from ferrule.errors import ClientError, ClientTimeout


@dataclass(frozen=True)
class Change:
    """One of the lists has changed, or with the kind "resource" the contents at `uri`."""

    kind: Literal["tools", "prompts", "resources", "resource"]
    uri: str | None = None


class Subscription:
    """Changes, from the start of a `with` or `async with` block to its end. Iterate over it, or ask for each.

    `tools`, `prompts`, `resources` and `uris` say which part of the request the server agreed to.
    """

    tools = prompts = resources = False
    uris: tuple[str, ...] = ()

    def __init__(self, driver: Driver, start: Callable[[], _native.Operation]) -> None:
        self._driver = driver
        self._start = start
        self._operation: _native.Operation | None = None
        self._has_begun = False

    async def __aenter__(self) -> Subscription:
        operation = self._start()
        try:
            kind, agreed = await self._driver.next(operation, None)
            if kind != "listening":
                raise ClientError("the server did not acknowledge the subscription")
        except BaseException:
            operation.cancel()
            raise
        self.tools, self.prompts, self.resources, uris = agreed
        self.uris = tuple(uris)
        self._operation, self._has_begun = operation, True
        return self

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def __enter__(self) -> Subscription:
        return block_on(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        operation, self._operation = self._operation, None
        if operation is not None:
            operation.cancel()

    async def next_async(self, timeout: float | None = None) -> Change | None:
        """The next change, or None once the subscription has ended. After a `ClientTimeout` it goes on."""
        if not self._has_begun:
            raise RuntimeError("a subscription begins with `async with client.listen(...) as changes`, or `with`")
        while self._operation is not None:
            kind, detail = await self._driver.next(self._operation, timeout)
            if kind == "timeout":
                raise ClientTimeout(f"nothing changed within {timeout} s")
            if kind == "changed":
                return Change(*detail)
            if kind == "done":
                self.__exit__()
        return None

    def next(self, timeout: float | None = None) -> Change | None:
        """Like `next_async`, for a client that was opened by `with`."""
        return block_on(self.next_async(timeout))

    def __aiter__(self) -> Subscription:
        return self

    async def __anext__(self) -> Change:
        if (change := await self.next_async()) is None:
            raise StopAsyncIteration
        return change

    def __iter__(self) -> Subscription:
        return self

    def __next__(self) -> Change:
        if (change := self.next()) is None:
            raise StopIteration
        return change
