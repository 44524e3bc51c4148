"""An ASGI application as routes of Starlette or FastAPI. Imported only by `mount`."""

import sys
from typing import Any

from starlette.datastructures import URLPath
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def open_route(path: str, app: ASGIApp) -> Route:
    """A route that no dependency covers."""
    return Route(path, app, name="mcp", include_in_schema=False)


def guarded_routes(router: Any, path: str, app: ASGIApp) -> list[BaseRoute]:
    """Routes that run the dependencies of any `include_router` through which they are reached.

    FastAPI gives those only to path operations, which are slow. So one stands behind a route that is never included.
    """
    if "fastapi" not in sys.modules or not isinstance(router, sys.modules["fastapi"].APIRouter):
        return [open_route(path, app)]
    from fastapi.routing import APIRoute

    async def mcp(request: Request) -> Response:
        return _AppResponse(app, request)

    operation = APIRoute(path, mcp, methods=["GET", "POST", "DELETE", "OPTIONS"], include_in_schema=False)
    return [_LocalRoute(open_route(path, app)), operation]


class _LocalRoute(BaseRoute):
    """Acts as a `Route`, but `include_router` leaves out a class that it does not know."""

    def __init__(self, route: Route) -> None:
        self._route = route
        # Middleware reads a route's path, name and endpoint.
        vars(self).update(vars(route))

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return self._route.matches(scope)

    def url_path_for(self, name: str, /, **path_params: Any) -> URLPath:
        return self._route.url_path_for(name, **path_params)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._route.handle(scope, receive, send)


class _AppResponse(Response):
    """Leaves the request to an ASGI application."""

    def __init__(self, app: ASGIApp, request: Request) -> None:
        super().__init__()
        self._app = app
        # A dependency may have read the body, to check a signature.
        self._body_read: bytes | None = getattr(request, "_body", None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def replay() -> Message:
            body, self._body_read = self._body_read, None
            return await receive() if body is None else {"type": "http.request", "body": body}

        await self._app(scope, replay, send)
        if self.background is not None:
            await self.background()
