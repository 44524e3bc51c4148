"""Calls one registered callable with a call's arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ferrule._native import Call
from ferrule._runtime.runner import Executor, Runner
from ferrule._server.context import Context
from ferrule._server.signature import Signature

if TYPE_CHECKING:
    from ferrule._server.injection import Injector


class Handler(Runner):
    def __init__(
        self, function: Callable[..., Any], signature: Signature, read: Callable[[Call], dict[str, Any]]
    ) -> None:
        self.is_async = signature.is_async
        self.read = read
        self.write_like(signature.returns)
        self._callee = signature.callee(function)
        self._function = self._callee.function
        self._is_plain = signature.context_name is None and not signature.positional and not signature.dependencies
        self.injector: Injector | None = None
        if signature.dependencies:
            from ferrule._server import injection

            self.injector = injection.Injector(self._callee)

    def invoke(self, call: Call, executor: Executor) -> Any:
        if self._is_plain:
            return self._function(**self.read(call))
        return self.apply(self.read(call), Context(call, executor))

    def apply(self, arguments: dict[str, Any], context: Context) -> Any:
        if self.injector is not None:
            return self.injector.call(arguments, context)
        return self._callee.call(arguments, context)


class TaskHandler(Handler):
    """A `def` tool that can be a task. As one, its thread does not count, or long tasks would starve ordinary calls."""

    def invoke(self, call: Call, executor: Executor) -> Any:
        return self.apply(self.read(call), Context(call, executor))

    def apply(self, arguments: dict[str, Any], context: Context) -> Any:
        if context._call.is_task:
            context._executor.pool.leave(lambda: context._call.cancelled)
        return super().apply(arguments, context)
