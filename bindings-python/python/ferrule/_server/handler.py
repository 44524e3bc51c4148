"""Runs one registered callable for a call, and gives the core what it returned or raised."""

from __future__ import annotations

import enum
import inspect
import traceback
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ferrule._model.content import as_list, block_to_wire, is_block_type
from ferrule._model.questions import InputRequired
from ferrule._model.results import PromptResult, ResourceResult, ToolResult
from ferrule._native import Call, plain_json
from ferrule._server.context import Context
from ferrule._server.signature import InvalidArguments, Signature, is_result_type
from ferrule._util.awaitable import Ready
from ferrule._util.interop import ResourceNotFound, cached_by_class, own_error, part_of, to_wire
from ferrule._util.json import given, plain
from ferrule._util.log import logger
from ferrule.errors import McpError, ToolError

if TYPE_CHECKING:
    from ferrule._runtime.runtime import Host
    from ferrule._server.injection import Injector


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
        if self.dump is not None and _is_data(value):
            call.finish_data(self.dump(value))
        elif not call.finish_plain(value):
            _finish_rich(call, value, self.dump)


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
        self._callee = signature.callee(function)
        self._is_plain = signature.context_name is None and not signature.positional and not signature.dependencies
        self.injector: Injector | None = None
        if signature.dependencies:
            from ferrule._server import injection

            self.injector = injection.Injector(self._callee)

    def invoke(self, call: Call, host: Host) -> Any:
        if self._is_plain:
            return self._function(**self.read(call))
        return self.apply(self.read(call), Context(call, host))

    def apply(self, arguments: dict[str, Any], context: Context) -> Any:
        if self.injector is not None:
            return self.injector.call(arguments, context)
        return self._callee.call(arguments, context)


class TaskHandler(Handler):
    """A `def` tool that can be a task. Its thread does not count, or long tasks would starve ordinary calls."""

    def invoke(self, call: Call, host: Host) -> Any:
        return self.apply(self.read(call), Context(call, host))

    def apply(self, arguments: dict[str, Any], context: Context) -> Any:
        context._host.pool.leave(lambda: context._call.cancelled)
        return super().apply(arguments, context)


def is_pending(value: Any) -> bool:
    """Whole results can be awaited too, but are there already."""
    return inspect.isawaitable(value) and not isinstance(value, Ready)


@cached_by_class
def _is_data_type(cls: type) -> bool:
    is_raw = issubclass(cls, str | bytes | bytearray | memoryview | None) and not issubclass(cls, enum.Enum)
    return not is_raw and not is_result_type(cls)


def _is_data(value: Any) -> bool:
    cls = type(value)
    return _is_data_type(cls) and not (cls in (list, tuple) and _has_blocks(value))


def _has_blocks(items: Iterable[Any]) -> bool:
    return any(map(is_block_type, set(map(type, items))))


def _finish_rich(call: Call, value: Any, dump: Callable[[Any], Any] | None) -> None:
    part, kind, items = part_of(type(value)), call.kind, as_list(value)
    if isinstance(value, InputRequired):
        call.need_input(value.to_wire())
    elif isinstance(value, ToolResult | ResourceResult | PromptResult):
        call.finish_result(value.to_wire())
    elif part == "input_required":
        call.need_input(InputRequired(value.input_requests, value.request_state).to_wire())
    elif part == kind:
        call.finish_result(to_wire(value))
    elif isinstance(value, str) and not isinstance(value, enum.Enum):
        call.finish_plain(str.__str__(value))
    elif kind == "prompt":
        call.finish_result(_prompt_result(value))
    elif isinstance(value, bytes | bytearray | memoryview):
        call.finish_bytes(bytes(value))
    elif kind == "resource" and items and all(part_of(type(item)) == "contents" for item in items):
        call.finish_result({"contents": to_wire(items)})
    elif kind != "method" and _has_blocks(items):
        call.finish_blocks([block_to_wire(_as_block(item, dump)) for item in items])
    else:
        call.finish_data(plain(value))


def _as_block(item: Any, dump: Callable[[Any], Any] | None) -> Any:
    """Data among blocks becomes text."""
    if isinstance(item, str) or is_block_type(type(item)):
        return item
    return plain_json(plain(item) if dump is None else dump([item])[0])


def _prompt_result(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and "messages" in value:
        return {**plain({**value, "messages": []}), **PromptResult(value["messages"]).to_wire()}
    return PromptResult(as_list(value)).to_wire()


def fail(call: Call, error: BaseException) -> None:
    if call.cancelled and not isinstance(error, Exception):
        return None
    try:
        error = own_error(error)
        if isinstance(error, ResourceNotFound) and call.kind == "resource":
            call.finish_plain(None)
            return None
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
