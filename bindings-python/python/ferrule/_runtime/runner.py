"""Runs one call, and gives the core what it returned or raised."""

from __future__ import annotations

import enum
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from ferrule._model.content import as_list, block_to_wire, is_block_type
from ferrule._model.exceptions import InvalidArguments, ResourceNotFound, own_error
from ferrule._model.input_required import InputRequired
from ferrule._model.results import PromptResult, ResourceResult, ToolResult, is_result_type
from ferrule._native import Call, Pending, plain_json
from ferrule._runtime.lifespan import Lifespan
from ferrule._runtime.pool import Pool
from ferrule._util.awaitable import is_pending
from ferrule._util.interop import cached_by_class, part_of, to_wire
from ferrule._util.json import given, plain
from ferrule._util.log import logger
from ferrule.errors import McpError, ToolError

if TYPE_CHECKING:
    import asyncio

    from opentelemetry.trace import Tracer


class Executor(Protocol):
    """What a call can use of the runtime that it runs in."""

    pool: Pool
    lifespan: Lifespan
    tracer: Tracer | None

    def ensure_loop(self) -> asyncio.AbstractEventLoop | None:
        """The loop of async handlers, started if need be. None if the server is stopping without one."""

    def finish_on_loop(self, call: Call, runner: Runner) -> None:
        """Hands a call from a worker thread to the loop."""

    def masking_advice(self, call: Call) -> str:
        """What to add to the log of a server's first masked error. Empty for any other."""

    async def settled(self, pending: Pending) -> Any:
        """Waits for one of the core's futures, on whichever loop is running."""


class Runner:
    is_async = False
    # Writes a result as the function's return annotation says: as JSON text in bytes, or in the types that JSON has.
    dump: Callable[[Any], Any] | None = None
    # The number or boolean that the annotation names, whose instances need no `dump`.
    scalar: type | None = None
    # Takes what the annotation does not declare out of a whole result's structured content.
    trim: Callable[[Any], Any] | None = None

    def write_like(self, other: Any) -> None:
        self.dump, self.scalar, self.trim = other.dump, other.scalar, other.trim

    def invoke(self, call: Call, executor: Executor) -> Any:
        """What the call returns, which may have to be awaited."""
        raise NotImplementedError

    def run(self, call: Call, executor: Executor) -> None:
        """Serves a call on a worker thread."""
        try:
            value = self.invoke(call, executor)
            if (self.dump is None or type(value) is self.scalar) and call.finish_plain(value):
                return
            if not _is_only_data(type(value)) and is_pending(value):
                executor.finish_on_loop(call, _Awaiting(value, self))
            else:
                self.finish(call, value)
        except BaseException as error:
            fail(call, error, executor)

    def finish(self, call: Call, value: Any) -> None:
        if self.dump is not None and _is_only_data(type(value)):
            call.finish_data(self.dump(value))
            return
        if _is_iterator_type(type(value)):
            value = list(value)
        if self.dump is not None and (_is_data(value) or (self.scalar is not None and type(value) is str)):
            call.finish_data(self.dump(value))
        elif call.finish_plain(value):
            return
        elif isinstance(value, ToolResult):
            _finish_tool_result(call, value.to_wire(), self.trim)
        elif part_of(type(value)) == "tool":
            _finish_tool_result(call, to_wire(value), self.trim)
        else:
            _finish_rich(call, value, self.dump)


class _Awaiting(Runner):
    """Stands for a `def` handler that has returned an awaitable."""

    def __init__(self, awaitable: Any, origin: Runner) -> None:
        self._awaitable = awaitable
        self.write_like(origin)

    def invoke(self, call: Call, executor: Executor) -> Any:
        return self._awaitable


@cached_by_class
def _is_data_type(cls: type) -> bool:
    is_raw = issubclass(cls, str | bytes | bytearray | memoryview | None) and not issubclass(cls, enum.Enum)
    return not is_raw and not is_result_type(cls)


@cached_by_class
def _is_iterator_type(cls: type) -> bool:
    return issubclass(cls, Iterator)


@cached_by_class
def _is_only_data(cls: type) -> bool:
    """Whether the class alone shows that a value is data as it stands, as a model's does."""
    return _is_data_type(cls) and cls not in (list, tuple) and not issubclass(cls, Iterator | Awaitable)


def _is_data(value: Any) -> bool:
    cls = type(value)
    return _is_data_type(cls) and not (cls in (list, tuple) and _has_blocks(value))


def _has_blocks(items: Iterable[Any]) -> bool:
    return any(map(is_block_type, set(map(type, items))))


def _finish_tool_result(call: Call, result: dict[str, Any], trim: Callable[[Any], Any] | None) -> None:
    is_error = result.get("isError")
    if trim is not None and "structuredContent" in result:
        try:
            result["structuredContent"] = trim(result["structuredContent"])
        except ValueError:
            # An error's details need not be what the annotation declares.
            if not is_error:
                raise
    if call.kind not in ("resource", "prompt"):
        return call.finish_result(result)
    blocks = result.get("content") or [{"type": "text", "text": plain_json(result.get("structuredContent"))}]
    if is_error:
        return call.tool_error("\n".join(block["text"] for block in blocks if block["type"] == "text"))
    return call.finish_blocks(blocks)


def _finish_rich(call: Call, value: Any, dump: Callable[[Any], Any] | None) -> None:
    part, kind, items = part_of(type(value)), call.kind, as_list(value)
    if isinstance(value, InputRequired):
        call.need_input(value.to_wire())
    elif isinstance(value, ResourceResult | PromptResult):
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
    written = [plain(item)] if dump is None else dump([item])
    return written[1:-1].decode() if isinstance(written, bytes) else plain_json(written[0])


def _prompt_result(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and "messages" in value:
        return {**plain({**value, "messages": []}), **PromptResult(value["messages"]).to_wire()}
    return PromptResult(as_list(value)).to_wire()


def fail(call: Call, error: BaseException, executor: Executor) -> None:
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
        advice = executor.masking_advice(call)
        logger.error("%s %r failed (reference %s)%s", call.kind, call.target, reference, advice, exc_info=error)

    return call.fail("".join(traceback.format_exception_only(error)).strip(), log)
