"""Methods that are called plainly in a `def` and awaited in an `async def`."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

if TYPE_CHECKING:
    import asyncio

    from ferrule._native import Pending

T = TypeVar("T")


class Ready:
    """A result that is there already. Awaiting it gives itself."""

    __slots__ = ()

    def __await__(self: T) -> Generator[Any, None, T]:
        yield from ()
        return self


class ReadyList(list[T], Ready):
    """A list that may be awaited."""


class ReadyText(str, Ready):
    """A string that may be awaited."""

    __slots__ = ()


DONE = Ready()


class _Later(Coroutine[Any, Any, Any]):
    """Stands for a result until it is awaited or made a task. A forgotten `await` must not pass for an answer."""

    _steps: Generator[Any, Any, Any] | None = None

    def __init__(self, start: Callable[[], Awaitable[Any]]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, Any]:
        return self._start().__await__()

    def _started(self) -> Generator[Any, Any, Any]:
        if self._steps is None:
            self._steps = self.__await__()
        return self._steps

    def send(self, value: Any) -> Any:
        return self._started().send(value)

    def throw(self, *error: Any) -> Any:
        return self._started().throw(*error)

    def close(self) -> None:
        if self._steps is not None:
            self._steps.close()

    def __bool__(self) -> bool:
        # From Python 3.12 on, the `repr` of a task asks this of its coroutine.
        if sys._getframe(1).f_globals.get("__name__") == "asyncio.base_tasks":
            return True
        raise TypeError("in async code this result must be awaited")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"in async code this result must be awaited before reading {name!r}")


def running_loop() -> asyncio.AbstractEventLoop | None:
    # No loop runs before asyncio has been imported, and an import statement would take longer than the rest of this.
    get: Callable[[], asyncio.AbstractEventLoop] | None = getattr(sys.modules.get("asyncio"), "get_running_loop", None)
    try:
        return None if get is None else get()
    except RuntimeError:
        return None


def either(now: Callable[[], T], later: Callable[[], Awaitable[T]]) -> T:
    """Blocks on a thread that has no running loop, and otherwise gives something to await."""
    return now() if running_loop() is None else cast(T, _Later(later))


def wait(pending: Pending) -> Any:
    try:
        pending.wait(threading.current_thread() is threading.main_thread())
        return pending.result()
    finally:
        pending.cancel()


def is_pending(value: Any) -> bool:
    """Whole results can be awaited too, but are there already."""
    return inspect.isawaitable(value) and not isinstance(value, Ready)
