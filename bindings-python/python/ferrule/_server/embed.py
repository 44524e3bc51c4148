"""The half of `Server` that makes it part of a larger program: mounting, middleware and inclusion."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, cast

from ferrule import _native
from ferrule._runtime.shared import Lessor
from ferrule._runtime.table import Table
from ferrule._server.middleware import INCLUDERS, Middleware

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ferrule._model.auth import Auth
    from ferrule._server.server import Server
    from ferrule._web.asgi import Application, AsgiApp

M = TypeVar("M", bound=Middleware)


class AsgiOptions(TypedDict, total=False):
    origin_allow: Sequence[str]
    host_allow: Sequence[str]
    shutdown_grace: float


class Embed:
    _core: _native.Server
    _table: Table
    _lessor: Lessor
    _auth: Auth | None

    def mount(
        self, app: Any, path: str = "/mcp", *, allow_unauthenticated: bool = False, **options: Unpack[AsgiOptions]
    ) -> None:
        """Serves at exactly `path` of a FastAPI or Starlette application, and starts and stops with it."""
        if getattr(getattr(app, "router", None), "dependencies", None) and not (
            self._auth is not None or allow_unauthenticated
        ):
            raise ValueError(
                "the application's dependencies= would not protect the MCP endpoint; "
                "give the server auth=, or pass allow_unauthenticated=True if it needs none"
            )
        self.asgi_app(path, **options).mount(app)

    def asgi_app(
        self, path: str = "/mcp", *, fallback: Application | None = None, **options: Unpack[AsgiOptions]
    ) -> AsgiApp:
        """An ASGI application that serves at `path`, and passes all else to `fallback`, such as Django's.

        When the host stops, streams end at once, and calls in flight get `shutdown_grace` seconds, by default 3.
        """
        from ferrule._web.asgi import AsgiApp

        return AsgiApp(cast("Server", self), path, fallback, **options)

    def middleware(self, function: M, /) -> M:
        """Decorates `async def around(call, next)`, which then runs around every handler, the first outermost."""
        if not any(inspect.iscoroutinefunction(form) for form in (function, type(function).__call__)):
            raise TypeError("middleware is an `async def` that takes (call, next)")
        self._table.middleware.append(function)
        self._table.is_wrapped = True
        return function

    def include(self, other: Server, /, prefix: str = "") -> None:
        """Offers all that `other` offers, now and later. With a prefix, its tool or prompt `x` is `prefix_x`.

        Its lifespan runs inside this server's, and its middleware inside this server's middleware.
        """
        if (host := self._lessor.host) is not None and host.started.done() and not host.is_stopping:
            raise RuntimeError("include before serving starts, or in the lifespan, so that the other's lifespan runs")
        self._core.include(other._core, prefix)
        INCLUDERS[self._core.id] = cast("Server", self)
        other._table.is_wrapped = True
        self._table.included.append(other)
