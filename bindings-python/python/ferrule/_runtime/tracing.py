"""OpenTelemetry spans around handlers, named as its conventions for MCP say."""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ferrule._model.exceptions import InvalidArguments, own_error
from ferrule._model.results import ToolResult
from ferrule._native import VERSION, Call
from ferrule._util.awaitable import is_pending
from ferrule._util.interop import part_of
from ferrule.errors import McpError, ToolError

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

# For each kind of call, its method and the attribute that names its target.
_KINDS = {
    "tool": ("tools/call", "gen_ai.tool.name"),
    "prompt": ("prompts/get", "gen_ai.prompt.name"),
    "resource": ("resources/read", "mcp.resource.uri"),
    "completion": ("completion/complete", None),
}


def configured_tracer() -> Tracer | None:
    """None unless the program has a tracer provider. Many packages install the API, so that alone says nothing."""
    if "opentelemetry.trace" not in sys.modules and "OTEL_PYTHON_TRACER_PROVIDER" not in os.environ:
        return None
    try:
        from opentelemetry import trace
    except ImportError:
        return None
    provider = trace.get_tracer_provider()
    is_idle = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if is_idle else provider.get_tracer("ferrule", VERSION)


def traced(tracer: Tracer, call: Call, start: Callable[[], Any]) -> Any:
    """Gives what `start` gives, in a span that lasts until that has been awaited if it must be."""
    span = _begin(tracer, call)
    try:
        value = start()
    except BaseException as error:
        _end(span, error)
        raise
    if is_pending(value):
        return _end_later(span, value)
    _end(span, value)
    return value


async def _end_later(span: Span, pending: Awaitable[Any]) -> Any:
    try:
        value = await pending
    except BaseException as error:
        _end(span, error)
        raise
    _end(span, value)
    return value


def _begin(tracer: Tracer, call: Call) -> Span:
    from opentelemetry import context, propagate, trace

    target = call.includers[0][1] if call.includers else call.target
    method, attribute = _KINDS.get(call.kind, (target, None))
    attributes = {"mcp.method.name": method, "jsonrpc.request.id": str(call.request_id)}
    if attribute is not None:
        attributes[attribute] = target
    if call.kind == "tool":
        attributes["gen_ai.operation.name"] = "execute_tool"

    # The client's span is the parent. The host's span of the HTTP request is the parent only if there is none.
    # A call that has no tag has the variables from the server's start, whose span is none of its business.
    current = context.get_current() if call.host_tag else context.Context()
    ambient = trace.get_current_span(current).get_span_context()
    carrier = {key: value for key, value in call.meta.items() if isinstance(value, str)}
    parent = propagate.extract(carrier, current)
    is_displaced = ambient.is_valid and trace.get_current_span(parent).get_span_context() != ambient
    span = tracer.start_span(
        f"{method} {target}" if call.kind in ("tool", "prompt") else method,
        parent,
        trace.SpanKind.SERVER,
        attributes,
        [trace.Link(ambient)] if is_displaced else None,
    )
    # Each call has its own copy of the context variables, so there is nothing to restore.
    context.attach(trace.set_span_in_context(span, parent))
    return span


def _is_error_result(value: Any) -> bool:
    is_result = isinstance(value, ToolResult) or part_of(type(value)) == "tool"
    return is_result and bool(getattr(value, "is_error", None) or getattr(value, "isError", None))


def _end(span: Span, outcome: object) -> None:
    from opentelemetry.trace import StatusCode

    kind = None
    if isinstance(outcome, BaseException):
        outcome = own_error(outcome)
    if isinstance(outcome, McpError):
        kind = str(outcome.code)
        span.set_attribute("rpc.response.status_code", kind)
    elif isinstance(outcome, ToolError | InvalidArguments) or _is_error_result(outcome):
        kind = "tool_error"
    elif isinstance(outcome, Exception):
        kind = type(outcome).__qualname__
        span.record_exception(outcome)
    elif isinstance(outcome, BaseException):
        kind = "cancelled"
    if kind is not None:
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR)
    span.end()
