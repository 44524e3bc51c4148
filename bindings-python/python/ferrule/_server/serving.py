"""Transports that are being served: in the foreground until they end, or in the background."""

from __future__ import annotations

import atexit
import contextlib
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, TypedDict

from ferrule import _native
from ferrule._runtime.service import Service
from ferrule._runtime.shared import RuntimeRef
from ferrule._util.awaitable import running_loop, wait
from ferrule._util.json import listed

if TYPE_CHECKING:
    from socket import socket

    from ferrule._runtime.runtime import Runtime

# How long calls in flight get when a person or a stdio client is waiting for the process to end.
_SIGNAL_GRACE_SECONDS = 1.0
_earlier_handlers: dict[int, Any] = {}


class HttpOptions(TypedDict, total=False):
    """Where and for whom HTTP is served. `unix_socket` or `listener` takes the place of `host` and `port`."""

    host: str
    port: int
    unix_socket: str | os.PathLike[str] | None
    listener: socket | int | None
    path: str
    sse: bool
    health_path: str | None
    metrics_path: str | None
    origin_allow: Sequence[str]
    host_allow: Sequence[str]
    allow_unauthenticated: bool


def bind(core: _native.Server, options: Mapping[str, Any]) -> _native.Serving:
    wire: dict[str, Any] = {
        name: listed(value) if name in ("origin_allow", "host_allow") else value for name, value in options.items()
    }
    if (listener := wire.pop("listener", None)) is not None:
        wire["listener_fd"] = listener if isinstance(listener, int) else listener.fileno()
    if (path := wire.get("unix_socket")) is not None:
        wire["unix_socket"] = os.fspath(path)
    return core.start_http(wire)


def announced(serving: _native.Serving, options: HttpOptions) -> _native.Serving:
    through = f" on {path}" if (path := options.get("unix_socket")) else ""
    # One write, so that a log line from another thread cannot land inside it.
    print(f"Serving {serving.url}{through}\n", end="", file=sys.stderr, flush=True)
    return serving


class HttpServer:
    """An HTTP server in the background. Use it with `with` or `async with`, or call `stop`."""

    def __init__(self, service: Service, options: HttpOptions) -> None:
        self._service = service
        self._reference: RuntimeRef | None = None
        self._serving = bind(service.core, options)
        # Nobody else need keep this object: it serves until it is stopped or the interpreter exits.
        atexit.register(self._close)
        # In async code, `async with` may follow, and then decides where the handlers run.
        if (loop := running_loop()) is None:
            self.__enter__()
        else:
            self._fallback = loop.call_soon(self.__enter__)

    @property
    def url(self) -> str:
        """The endpoint's URL."""
        return self._serving.url or ""

    @property
    def port(self) -> int | None:
        """The port that was bound. A Unix socket has none."""
        return self._serving.port

    def stop(self, grace: float | None = None) -> None:
        """Stops. Calls in flight get `grace` seconds to finish, by default the `shutdown_grace` limit."""
        if self._reference is not None and self._reference.runtime.loop.is_current():
            raise RuntimeError("this would block the loop that runs the handlers; await stop_async() instead")
        self._serving.request_stop(grace)
        try:
            wait(self._serving.ended())
        finally:
            self._close()

    async def stop_async(self, grace: float | None = None) -> None:
        """Like `stop`, without blocking the loop."""
        from ferrule._runtime.loop_adapter import settled

        self._serving.request_stop(grace)
        try:
            await settled(self._serving.ended())
        finally:
            self._serving.close()
            if self._reference is not None:
                await self._reference.release_async()
            self._close()

    def __enter__(self) -> HttpServer:
        if self._reference is None:
            with self._starting():
                self._hold(self._service.acquire())
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> HttpServer:
        if self._reference is None:
            with self._starting():
                self._hold(await self._service.acquire_async())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop_async()

    _fallback: Any = None

    def _hold(self, reference: RuntimeRef) -> None:
        self._reference, serving = reference, self._serving
        reference.runtime.lifecycle.ended_early.add_done_callback(lambda _: serving.fail())

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        if self._fallback is not None:
            self._fallback.cancel()
        try:
            yield
        except BaseException:
            self._close()
            raise

    def _close(self) -> None:
        atexit.unregister(self._close)
        if self._fallback is not None:
            self._fallback.cancel()
        self._serving.close()
        if self._reference is not None:
            self._reference.release()


def run_until_stopped(start: Callable[[], _native.Serving], service: Service) -> None:
    """Serves until the transport or the lifespan ends, or Ctrl-C or SIGTERM comes."""
    serving: _native.Serving | None = None
    runtime: Runtime | None = None
    signals = 0
    was_cut_short = False
    # Only the main thread's `run` stands for the process.
    ends_process = threading.current_thread() is threading.main_thread()

    def on_signal(number: int, _: object) -> None:
        nonlocal signals
        signals += 1
        if runtime is not None and signals > 1:
            runtime.shutdown.shorten()
        if serving is not None:
            # This is how a service is stopped, so it gets the configured grace.
            is_service = number == signal.SIGTERM and serving.url is not None
            serving.request_stop(0 if signals > 1 else None if is_service else _SIGNAL_GRACE_SECONDS)
        elif runtime is None or signals > 2 or not runtime.shutdown.has_workers_left():
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt), _handling_signals(on_signal):
        reference = service.acquire()
        runtime = reference.runtime
        runtime.runs.append(None)
        try:
            serving = started = start()
            runtime.lifecycle.ended_early.add_done_callback(lambda _: started.request_stop(None))
            wait(serving.ended())
            was_cut_short = serving.calls_cut_short > 0
        finally:
            if serving is not None:
                serving.close()
                serving = None
            runtime.runs.pop()
            reference.release()
        if runtime.lifecycle.ended_early.done():
            runtime.lifecycle.stopped.result()
        if ends_process:
            was_cut_short |= runtime.shutdown.wait_before_exit()
    if runtime is not None and runtime.lifecycle.ended_early.done():
        raise runtime.lifecycle.failure or RuntimeError("the lifespan ended while the server was running")
    if was_cut_short and ends_process:
        raise SystemExit(1)


@contextlib.contextmanager
def _handling_signals(handler: Callable[..., None]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    wanted = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    _earlier_handlers.update({number: signal.signal(number, handler) for number in wanted})
    try:
        yield
    finally:
        if on_main_thread:
            _restore_signals()


def _restore_signals() -> None:
    while _earlier_handlers:
        number, before = _earlier_handlers.popitem()
        signal.signal(number, signal.SIG_DFL if before is None else before)


# A child of `multiprocessing` must die when it is told to, not try to stop its parent's server.
os.register_at_fork(after_in_child=_restore_signals)


@contextlib.contextmanager
def descriptor_of(stream: IO[Any] | int | None, *, reading: bool) -> Iterator[int | None]:
    """A descriptor for the core to use. A stream that has none is copied through a pipe."""
    if stream is None or isinstance(stream, int):
        yield stream
        return
    try:
        descriptor = stream.fileno()
    except (OSError, AttributeError):
        pass
    else:
        if not reading:
            stream.flush()
        yield descriptor
        return
    read_end, write_end = os.pipe()
    ours, theirs = (write_end, read_end) if reading else (read_end, write_end)
    copier = threading.Thread(target=_copy, args=(stream, ours, reading), name="ferrule-copy", daemon=True)
    copier.start()
    try:
        yield theirs
    finally:
        os.close(theirs)
        if not reading:
            copier.join()


def _copy(stream: IO[Any], descriptor: int, reading: bool) -> None:
    mode = ("w" if reading else "r") + ("" if isinstance(stream, io.TextIOBase) else "b")
    encoding = None if "b" in mode else "utf-8"
    with contextlib.suppress(BrokenPipeError), open(descriptor, mode, encoding=encoding) as pipe:
        source, target = (stream, pipe) if reading else (pipe, stream)
        for line in source:
            target.write(line)
            target.flush()
