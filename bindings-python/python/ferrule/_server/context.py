"""What a handler knows about its call, and how it talks to the client meanwhile."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, overload

from ferrule._model.principal import Principal
from ferrule._runtime.request_scope import REQUEST_SCOPES, Scope, current_call
from ferrule._server.advice import CONTEXT_ATTRIBUTES, CONTEXT_OPTIONS, check_options, missing_attribute
from ferrule._util.awaitable import DONE, Ready, ReadyList, ReadyText, either, wait
from ferrule._util.json import plain
from ferrule._util.log import LEVELS
from ferrule.errors import Cancelled, McpError

if TYPE_CHECKING:
    from ferrule._model.questions import Answer, Question, Root, Sampled
    from ferrule._native import Call
    from ferrule._runtime.runner import Executor
    from ferrule._runtime.table import HandlerTable

T = TypeVar("T")

_logger = logging.getLogger("ferrule.context")

# The table that each handler is in, by the handler's token.
TABLES: weakref.WeakValueDictionary[int, HandlerTable] = weakref.WeakValueDictionary()


def current_context() -> Context:
    """The `Context` of the call that is being served, for code that was not handed it."""
    call = current_call()
    if call is None or (table := TABLES.get(call.token)) is None or table.executor is None:
        raise RuntimeError("no call is being served here; a thread of your own needs contextvars.copy_context()")
    return Context(call, table.executor)


class Context:
    """Given to a handler that has a parameter of this type.

    Its methods are called plainly in a `def` handler, and awaited in an `async def` one.
    """

    __slots__ = ("_call", "_executor", "_request_scope")

    def __init__(self, call: Call, executor: Executor) -> None:
        self._call = call
        self._executor = executor
        # Taken now, since a call can outlast its request.
        self._request_scope = REQUEST_SCOPES.get(call.host_tag) if REQUEST_SCOPES else None

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise missing_attribute(self, name, CONTEXT_ATTRIBUTES)

    def report_progress(self, progress: float, total: float | None = None, message: str | None = None) -> Ready:
        """Tells the client, if it asked. A value that is not above the last one is dropped."""
        self._call.report_progress(progress, total, message)
        return DONE

    def close_stream(self) -> Ready:
        """Hangs up on a client of 2025-11-25 over HTTP, which comes back for the rest. Otherwise it does nothing."""
        self._call.close_stream()
        return DONE

    def log(self, level: str, data: Any, *, logger_name: str | None = None, **unknown: NoReturn) -> Ready:
        """Logs to `ferrule.context`, and to the client if it asked for that level."""
        if unknown:
            check_options("ctx.log", unknown, ["logger_name"], CONTEXT_OPTIONS)
        if level.lower() not in LEVELS:
            raise ValueError(f"ctx.log takes the level first, which is one of {', '.join(LEVELS)}")
        try:
            self._call.log(level.lower(), plain(data), logger_name)
        except ValueError:
            # What JSON cannot carry, such as an exception, is no reason to fail the call.
            self._call.log(level.lower(), repr(data), logger_name)
        _logger.log(LEVELS[level.lower()], "%r: %r", self._call.target, data)
        return DONE

    def debug(self, data: Any, *, logger_name: str | None = None, **unknown: NoReturn) -> Ready:
        """`log` at the level `debug`."""
        return self.log("debug", data, logger_name=logger_name, **unknown)

    def info(self, data: Any, *, logger_name: str | None = None, **unknown: NoReturn) -> Ready:
        """`log` at the level `info`."""
        return self.log("info", data, logger_name=logger_name, **unknown)

    def warning(self, data: Any, *, logger_name: str | None = None, **unknown: NoReturn) -> Ready:
        """`log` at the level `warning`."""
        return self.log("warning", data, logger_name=logger_name, **unknown)

    def error(self, data: Any, *, logger_name: str | None = None, **unknown: NoReturn) -> Ready:
        """`log` at the level `error`."""
        return self.log("error", data, logger_name=logger_name, **unknown)

    @overload
    def elicit(self, message: str, schema: type[T]) -> Answer[T]: ...
    @overload
    def elicit(self, message: str, schema: Any = None, *, url: str | None = None) -> Answer[Any]: ...
    def elicit(self, message: str, schema: Any = None, *, url: str | None = None, **unknown: NoReturn) -> Answer[Any]:
        """Asks the user, and pauses until the answer. See `Elicit` for the schema.

        Raises `McpError` if the client cannot be asked, or answers with something else.
        """
        from ferrule._model.questions import Elicit

        check_options("ctx.elicit", unknown, ["url"], CONTEXT_OPTIONS)
        question = Elicit(message, schema, url=url)
        return self._ask(question, question.read)

    def sample(self, messages: Any, *, max_tokens: int | None = None, **options: Any) -> Sampled:
        """Asks the client's model, and pauses until the answer. See `Sample` for the options."""
        from ferrule._model.questions import Sample

        question = Sample(messages, max_tokens=max_tokens, **options)
        return self._ask(question, question.read)

    def list_roots(self) -> ReadyList[Root]:
        """Asks which folders the client works in, and pauses until the answer."""
        from ferrule._model.questions import ListRoots

        question = ListRoots()
        return self._ask(question, lambda response: ReadyList(question.read(response)))

    def upstream_token(self) -> ReadyText:
        """The caller's access token at the provider of the server's `Login`, refreshed if need be.

        Raises `McpError` for a caller who did not sign in that way, and once the login has ended.
        """

        async def later() -> ReadyText:
            return ReadyText(await self._executor.settled(self._call.upstream_token()))

        def now() -> ReadyText:
            # A refresh may need another worker, for the function that says who may enter.
            with self._executor.pool.paused(lambda: self._call.cancelled):
                return ReadyText(wait(self._call.upstream_token()))

        return either(now, later)

    def _ask(self, question: Question, read: Callable[[dict[str, Any]], T]) -> T:
        request = question.to_wire()

        def now() -> T:
            try:
                with self._executor.pool.paused(lambda: self._call.cancelled):
                    return read(wait(self._call.ask(request)))
            except McpError:
                if self.cancelled:
                    raise Cancelled from None
                raise

        async def later() -> T:
            import asyncio

            try:
                return read(await self._executor.settled(self._call.ask(request)))
            except McpError:
                if self.cancelled:
                    raise asyncio.CancelledError from None
                raise

        return either(now, later)

    @property
    def cancelled(self) -> bool:
        """Whether the call was cancelled or ran out of time. A long `def` handler should look now and then."""
        is_cancelled = self._call.cancelled
        self._executor.pool.note_poll(is_cancelled)
        return is_cancelled

    @property
    def input_responses(self) -> dict[str, Any]:
        """The answers to an `InputRequired`, by name. Empty the first time round."""
        return self._call.input_responses or {}

    @property
    def request_state(self) -> Any:
        """The state of the last `InputRequired`, or None."""
        return self._call.request_state

    @property
    def state(self) -> dict[str, Any]:
        """A dict that the call's middleware, dependencies and handler share. Each call starts with an empty one."""
        return self._call.state

    @property
    def lifespan_context(self) -> Any:
        """What the server's `lifespan` yielded."""
        return self._executor.lifespan.value

    @property
    def request_id(self) -> int | str:
        """The JSON-RPC id."""
        return self._call.request_id

    @property
    def meta(self) -> dict[str, Any]:
        """The request's `_meta`."""
        return self._call.meta

    @property
    def headers(self) -> dict[str, str]:
        """The HTTP headers, by their names in lower case. Empty on stdio."""
        joined: dict[str, str] = {}
        for name, value in self._call.headers:
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
        return joined

    @property
    def scope(self) -> Scope | None:
        """The ASGI scope or WSGI environment of the request that began the call, if the server is mounted."""
        return None if self._request_scope is None else self._request_scope[0]

    @property
    def client_info(self) -> dict[str, Any] | None:
        """The client's name and version, as it gave them."""
        return self._call.client_info

    @property
    def client_capabilities(self) -> dict[str, Any]:
        """The capabilities that the client declared."""
        return self._call.client_capabilities

    @property
    def extensions(self) -> dict[str, Any]:
        """The client's settings for each extension that both sides declare, by its identifier."""
        return self._call.extensions

    @property
    def principal(self) -> Principal | None:
        """The authenticated caller."""
        principal = self._call.principal
        return None if principal is None else Principal(**principal)
