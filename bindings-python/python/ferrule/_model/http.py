"""What the handler of a route receives, and what it may return."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from ferrule._model.principal import Principal
from ferrule._util.awaitable import either
from ferrule._util.interop import base64_text
from ferrule._util.json import plain
from ferrule.errors import ToolError

T = TypeVar("T")


class _Headers(Mapping[str, str]):
    """Finds a name in any case."""

    def __init__(self, lowered: dict[str, str]) -> None:
        self._lowered = lowered

    def __getitem__(self, name: str) -> str:
        return self._lowered[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._lowered)

    def __len__(self) -> int:
        return len(self._lowered)


class HttpRequest:
    """A request for a route. `body` and `json` are called plainly in a `def`, and awaited in an `async def`.

    Attributes:
        method: Such as `GET`.
        path: As it stands in the URL.
        path_params: The values of the path's `{variables}`.
        query_params: The last value of each name in the query.
        query: The whole query, as it stands in the URL.
        headers: The headers, by their names in any case.
        principal: The authenticated caller.
    """

    def __init__(self, wire: dict[str, Any], headers: dict[str, str], principal: Principal | None) -> None:
        self.method: str = wire["method"]
        self.path: str = wire["path"]
        self.path_params: dict[str, str] = wire["variables"]
        self.query: str = wire["query"]
        self.query_params = dict(parse_qsl(self.query, keep_blank_values=True))
        self.headers: Mapping[str, str] = _Headers(headers)
        self.principal = principal
        self._body: bytes = wire["text"].encode() if "text" in wire else base64.b64decode(wire["blob"])

    def body(self) -> Any:
        """The body's bytes."""
        return _at_hand(self._body)

    def json(self) -> Any:
        """The body as JSON. If it is not, the client gets 400."""
        try:
            return _at_hand(json.loads(self._body))
        except (ValueError, RecursionError) as error:
            raise _NotJson(f"The body is not JSON: {error}") from None


class _NotJson(ToolError, ValueError):
    pass


def _at_hand(value: T) -> T:
    async def later() -> T:
        return value

    return either(lambda: value, later)


@dataclass
class HttpResponse:
    """A route's answer with a status or headers. `body` is text, bytes, None, or else data to send as JSON."""

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] | Iterable[tuple[str, str]] = ()


def response_to_wire(value: Any) -> dict[str, Any]:
    if hasattr(value, "raw_headers"):
        value = _from_starlette(value)
    elif not isinstance(value, HttpResponse):
        value = HttpResponse(value, 204 if value is None else 200)
    headers = value.headers.items() if isinstance(value.headers, Mapping) else value.headers
    wire: dict[str, Any] = {"status": int(value.status), "headers": [[name, str(text)] for name, text in headers]}
    if isinstance(value.body, bytes | bytearray | memoryview):
        wire["blob"] = base64_text(bytes(value.body))
    elif value.body is not None:
        wire["text" if isinstance(value.body, str) else "json"] = plain(value.body)
    return wire


def _from_starlette(response: Any) -> HttpResponse:
    if not hasattr(response, "body") or response.background is not None:
        raise TypeError("a route cannot stream or have background tasks; mount the server in an application for that")
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.raw_headers]
    return HttpResponse(response.body, response.status_code, headers)
