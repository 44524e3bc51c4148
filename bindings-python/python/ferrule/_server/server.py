"""The server."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, Literal

from ferrule import _native
from ferrule._model.auth import Auth, RateLimit
from ferrule._runtime.direct import Direct
from ferrule._runtime.shared import Lease, Lessor, Lifespan
from ferrule._runtime.table import Table
from ferrule._server.embed import Embed
from ferrule._server.registry import Registry
from ferrule._server.serving import HttpOptions, HttpServer, announced, bind, descriptor_of, run_until_stopped
from ferrule._server.verifier import verifier_handler
from ferrule._util.json import camel_case, given, listed

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Server(Registry, Direct, Embed):
    """An MCP server. It starts no thread until it is served, and what it offers can change while it is.

    Args:
        name: The name that clients see.
        version: The server's own version.
        instructions: Advice to the model on using the server.
        lifespan: Takes the server and gives a context manager, sync or async, that is open while it serves.
        legacy_compat: Whether clients that open with `initialize` are served.
        mask_errors: Whether an unexpected exception shows the client only a reference to the log.
        unknown_arguments: Whether a call with an argument that the tool lacks is refused, or the argument dropped.
        state_keys: Random secrets of 32 bytes or more that seal `requestState`. The first seals, and all open.
        store: A `redis://` URL, through which replicas act as one server. By default all is kept in memory.
        cache_ttl: For how many seconds a client may cache lists and resources.
        cache_scope: Whether callers may share what they cache.
        page_size: The most items in one page of a list. By default a list is one page.
        limits: Bounds on memory and time, by name.
        auth: Who may call over HTTP. By default anyone who can reach the endpoint.
        rate_limit: How many requests each principal may make.
        max_workers: The most threads that run `def` handlers at once.
    """

    def __init__(
        self,
        name: str,
        *,
        version: str | None = None,
        title: str | None = None,
        description: str | None = None,
        website_url: str | None = None,
        icons: Sequence[Any] = (),
        instructions: str | None = None,
        lifespan: Callable[[Server], Any] | None = None,
        legacy_compat: bool = True,
        mask_errors: bool = True,
        unknown_arguments: Literal["reject", "ignore"] = "reject",
        state_keys: Sequence[bytes | str] = (),
        store: str | None = None,
        cache_ttl: float = 0,
        cache_scope: Literal["private", "public"] = "private",
        page_size: int | None = None,
        limits: Mapping[str, float] | None = None,
        auth: Auth | None = None,
        rate_limit: RateLimit | None = None,
        max_workers: int = 128,
    ) -> None:
        if max_workers < 1:
            raise ValueError("max_workers must be more than 0")
        if not isinstance(auth, Auth | None):
            raise TypeError("auth takes Auth(tokens=...), Auth(jwt=...) or Auth(verifier=...)")
        self.name = name
        self._auth = auth
        self._lifespan = lifespan
        self._table = Table()
        self._lessor = Lessor(max_workers)
        config = given(
            name=name,
            version=version,
            title=title,
            description=description,
            website_url=website_url,
            icons=[camel_case(icon) for icon in icons or ()],
            instructions=instructions,
            legacy_compat=legacy_compat,
            mask_errors=mask_errors,
            unknown_arguments=unknown_arguments,
            state_keys=[key if isinstance(key, str) else key.decode("latin-1") for key in listed(state_keys)],
            store=store,
            cache_ttl=cache_ttl,
            cache_scope=cache_scope,
            page_size=page_size,
            limits=dict(limits or {}),
            auth=auth and auth.to_wire(),
            rate_limit=vars(rate_limit) if isinstance(rate_limit, RateLimit) else rate_limit,
        )
        self._core = _native.Server(config, self._table.for_threads)
        if auth is not None and auth.verifier is not None:
            self._add("verifier", None, verifier_handler(auth.verifier))

    def __repr__(self) -> str:
        return f"Server({self.name!r})"

    def run(
        self,
        transport: Literal["stdio", "http", "streamable-http"] = "stdio",
        *,
        stdin: IO[Any] | int | None = None,
        stdout: IO[Any] | int | None = None,
        **options: Unpack[HttpOptions],
    ) -> None:
        """Serves until the input ends, or Ctrl-C or SIGTERM comes.

        On stdio, whatever else the process prints goes to standard error from now on. Streams that are given
        in place of the standard ones are left open. On the main thread, it raises `SystemExit(1)` if the stop cut
        a call short.
        """
        if transport in ("http", "streamable-http") and stdin is None and stdout is None:
            return run_until_stopped(lambda: announced(bind(self._core, options), options), self._lease)
        if transport != "stdio" or options:
            raise ValueError('use run(), with stdin= and stdout=, or run("http"), with host=, port= and so on')
        with contextlib.ExitStack() as streams:
            source = streams.enter_context(descriptor_of(None if stdin is sys.__stdin__ else stdin, reading=True))
            sink = streams.enter_context(descriptor_of(None if stdout is sys.__stdout__ else stdout, reading=False))
            if source is None or sink is None:
                # Before the lifespan, which may print.
                _native.protect_stdio()
            return run_until_stopped(lambda: self._core.start_stdio(source, sink), self._lease)

    def start_http(self, **options: Unpack[HttpOptions]) -> HttpServer:
        """Serves HTTP in the background. With `async with`, async handlers run on the running loop."""
        return HttpServer(lambda: bind(self._core, options), self._lease, self._lease_async)

    def _bound_lifespan(self) -> Lifespan:
        return self._lifespan and functools.partial(self._lifespan, self)

    def _lease(self) -> Lease:
        return self._lessor.lease(self._table, self._bound_lifespan())

    async def _lease_async(self) -> Lease:
        return await self._lessor.lease_async(self._table, self._bound_lifespan())
