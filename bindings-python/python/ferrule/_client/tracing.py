"""A client's request as an OpenTelemetry span, which the server's span continues."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ferrule import _native
from ferrule._model.results import ToolResult
from ferrule._runtime.tracing import end_span
from ferrule.errors import McpError

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

T = TypeVar("T")


def transport_attributes(target: object) -> dict[str, str]:
    if isinstance(target, str):
        return {"network.transport": "tcp", "network.protocol.name": "http"}
    return {"network.transport": "pipe"} if isinstance(target, tuple) else {}


async def traced_request(
    tracer: Tracer,
    subject: tuple[str, str],
    connection: dict[str, str],
    send: Callable[[dict[str, Any]], Awaitable[T]],
) -> T:
    """`subject` is the method and its target. `send` takes what to add to the request's `_meta`."""
    from opentelemetry import propagate, trace

    name, attributes = _native.request_span(*subject)
    span = tracer.start_span(name, kind=trace.SpanKind.CLIENT, attributes=attributes | connection)
    carrier: dict[str, Any] = {}
    propagate.inject(carrier, trace.set_span_in_context(span))
    try:
        result = await send(carrier)
    except McpError as error:
        end_span(span, dict.fromkeys(["error.type", "rpc.response.status_code"], str(error.code)))
        raise
    except BaseException as error:
        end_span(span, {"error.type": type(error).__qualname__})
        raise
    end_span(span, {"error.type": "tool_error"} if isinstance(result, ToolResult) and result.is_error else {})
    return result
