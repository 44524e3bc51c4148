"""Runs one registered callable for a call, and gives the core what it returned or raised."""

from __future__ import annotations

import enum
import inspect
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ferrule._dual import Ready
from ferrule._json import given, plain
from ferrule._log import logger
from ferrule._native import Call, plain_json
from ferrule._signature import InvalidArguments, Signature
from ferrule.content import Block, Text, as_list
from ferrule.context import Context
from ferrule.errors import McpError, ToolError
from ferrule.questions import InputRequired
from ferrule.results import PromptResult, ResourceResult, ToolResult

if TYPE_CHECKING:
    from ferrule._host import Host

_NOT_DATA = (InputRequired, ToolResult, Block)


class Runner:
    # Serialises a result as the function's return annotation says.
    dump: Callable[[Any], Any] | None = None

    def invoke(self, call: Call, host: Host) -> Any:
        """What the call returns, which may have to be awaited."""
        raise NotImplementedError

    def run(self, call: Call, host: Host) -> None:
        """Serves a call on a worker thread."""
        try:
            value = self.invoke(call, host)
            if self.dump is None and call.finish_plain(value):
                return
            if is_pending(value):
                host.finish_on_loop(call, _Awaiting(value, self))
            else:
                self.finish(call, value)
        except BaseException as error:
            fail(call, error)

    def finish(self, call: Call, value: Any) -> None:
        if self.dump is None or value is None or type(value) is str or isinstance(value, _NOT_DATA):
            if not call.finish_plain(value):
                _finish_rich(call, value)
        else:
            call.finish_data(self.dump(value))


class _Awaiting(Runner):
    """Stands for a `def` handler that has returned an awaitable."""

    def __init__(self, awaitable: Any, origin: Runner) -> None:
        self._awaitable = awaitable
        self.dump = origin.dump

    def invoke(self, call: Call, host: Host) -> Any:
        return self._awaitable


class Handler(Runner):
    def __init__(
        self, function: Callable[..., Any], signature: Signature, read: Callable[[Call], dict[str, Any]]
    ) -> None:
        self.is_async = signature.is_async
        self.read = read
        self.dump = signature.dump
        self._function = function
        self._context_name = signature.context_name
        self._positional = signature.positional
        self._is_plain = signature.context_name is None and not signature.positional

    def invoke(self, call: Call, host: Host) -> Any:
        if self._is_plain:
            return self._function(**self.read(call))
        return self.apply(self.read(call), Context(call, host))

    def apply(self, arguments: dict[str, Any], context: Context) -> Any:
        if self._context_name is not None:
            arguments[self._context_name] = context
        return self._function(*[arguments.pop(p.name, p.default) for p in self._positional], **arguments)


class TaskHandler(Handler):
    """A `def` tool that can be a task. Its thread does not count, or long tasks would starve ordinary calls."""

    def invoke(self, call: Call, host: Host) -> Any:
        return self.apply(self.read(call), Context(call, host))

    def apply(self, arguments: dict[str, Any], context: Context) -> Any:
        with context._host.pool.paused(lambda: context.cancelled):
            return super().apply(arguments, context)


def is_pending(value: Any) -> bool:
    """Whole results can be awaited too, but are there already."""
    return inspect.isawaitable(value) and not isinstance(value, Ready)


def _finish_rich(call: Call, value: Any) -> None:
    if isinstance(value, InputRequired):
        call.need_input(value.to_wire())
    elif isinstance(value, ToolResult | ResourceResult | PromptResult):
        call.finish_result(value.to_wire())
    elif isinstance(value, str) and not isinstance(value, enum.Enum):
        call.finish_plain(str.__str__(value))
    elif call.kind == "prompt":
        call.finish_result(_prompt_result(value))
    elif isinstance(value, bytes | bytearray | memoryview):
        call.finish_bytes(bytes(value))
    elif any(isinstance(item, Block) for item in as_list(value)):
        call.finish_blocks([_as_block(item).to_wire() for item in as_list(value)])
    else:
        call.finish_data(plain(value))


def _as_block(item: Any) -> Block:
    if isinstance(item, Block):
        return item
    return Text(plain(item) if isinstance(item, str) else plain_json(plain(item)))


def _prompt_result(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and "messages" in value:
        return {**plain({**value, "messages": []}), **PromptResult(value["messages"]).to_wire()}
    return PromptResult(as_list(value)).to_wire()


def fail(call: Call, error: BaseException) -> None:
    if call.cancelled and not isinstance(error, Exception):
        return None
    try:
        if isinstance(error, ToolError):
            return call.tool_error(str(error))
        if isinstance(error, InvalidArguments):
            return call.invalid_arguments(str(error))
        if isinstance(error, McpError):
            return call.protocol_error(given(code=error.code, message=error.message, data=plain(error.data)))
    except Exception as unsendable:
        error = unsendable

    def log(reference: str) -> None:
        logger.error("%s %r failed (reference %s)", call.kind, call.target, reference, exc_info=error)

    return call.fail("".join(traceback.format_exception_only(error)).strip(), log)
