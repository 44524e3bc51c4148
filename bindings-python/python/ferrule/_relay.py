"""Stands in front of a handler that the core has, so that middleware and spans surround it like any other."""

from typing import Any

from ferrule._dual import wait
from ferrule._handler import Handler
from ferrule._json import plain
from ferrule._native import Call
from ferrule._signature import Signature
from ferrule.context import Context
from ferrule.errors import Cancelled
from ferrule.results import ResourceResult, ToolResult


def relay() -> Handler:
    return Handler(_proceed, Signature(_proceed), Call.arguments)


def _proceed(_ctx: Context, **arguments: Any) -> Any:
    call = _ctx._call
    # The handler behind may itself need a worker, for a callback.
    with _ctx._host.pool.paused(lambda: call.cancelled):
        try:
            is_whole, value = wait(call.proceed(plain(arguments)))
        except RuntimeError:
            if call.cancelled:
                raise Cancelled from None
            raise
    return (ToolResult if call.kind == "tool" else ResourceResult).from_wire(value) if is_whole else value
