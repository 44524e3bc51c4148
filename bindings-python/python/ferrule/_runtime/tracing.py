"""OpenTelemetry spans around handlers and a client's requests, named as its conventions for MCP say."""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ferrule._model.exceptions import InvalidArguments, own_error
from ferrule._native import VERSION, Call
from ferrule._runtime.runner import Executor, Runner
from ferrule._util.awaitable import is_pending
from ferrule.errors import McpError, ToolError

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer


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
    """Gives what `start` gives, in a span that lasts until the call is answered."""
    span = _CallSpan(tracer, call)
    try:
        value = start()
    except BaseException as error:
        span.note(call, error)
        raise
    return _noting_failure(span, call, value) if is_pending(value) else value


async def _noting_failure(span: _CallSpan, call: Call, pending: Awaitable[Any]) -> Any:
    try:
        return await pending
    except BaseException as error:
        span.note(call, error)
        raise


class _CallSpan:
    """The core says how it begins and ends. Only an exception's class is known here alone."""

    def __init__(self, tracer: Tracer, call: Call) -> None:
        from opentelemetry import context, trace

        self._unexpected: dict[str, str] = {}
        name, attributes = call.begin_span(self._end)
        # The client's span is the parent. The host's span of the HTTP request is the parent only if there is none.
        # A call that has no tag has the variables from the server's start, whose span is none of its business.
        current = context.get_current() if call.host_tag else context.Context()
        ambient = trace.get_current_span(current).get_span_context()
        parent = _parent_in(call.meta, current)
        is_displaced = ambient.is_valid and trace.get_current_span(parent).get_span_context() != ambient
        links = [trace.Link(ambient)] if is_displaced else None
        self._span = tracer.start_span(name, parent, trace.SpanKind.SERVER, attributes, links)
        # Each call has its own copy of the context variables, so there is nothing to restore.
        context.attach(trace.set_span_in_context(self._span, parent))

    def note(self, call: Call, error: BaseException) -> None:
        error = own_error(error)
        if call.cancelled:
            # Nothing else would answer it, and so end the span.
            call.finish_plain(None)
        elif isinstance(error, Exception) and not isinstance(error, McpError | ToolError | InvalidArguments):
            self._unexpected = {"error.type": type(error).__qualname__}
            self._span.record_exception(error)

    def _end(self, attributes: dict[str, str]) -> None:
        end_span(self._span, attributes | self._unexpected if "error.type" in attributes else attributes)


class RefusalSpans(Runner):
    """Gives a span to each call that the core refuses for its arguments."""

    def invoke(self, call: Call, executor: Executor) -> None:
        from opentelemetry import context, trace

        if executor.tracer is not None:
            report = call.arguments()
            parent = _parent_in(report["meta"], context.Context())
            end_span(executor.tracer.start_span(report["name"], parent, trace.SpanKind.SERVER), report["attributes"])


def _parent_in(meta: dict[str, Any], current: Context) -> Context:
    from opentelemetry import propagate

    return propagate.extract({key: value for key, value in meta.items() if isinstance(value, str)}, current)


def end_span(span: Span, attributes: dict[str, str]) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attributes(attributes)
    if "error.type" in attributes:
        span.set_status(StatusCode.ERROR)
    span.end()
