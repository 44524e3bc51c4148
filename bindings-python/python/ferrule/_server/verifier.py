"""Runs the user's checks of a token, and of who may enter, as handlers."""

from __future__ import annotations

import contextlib
import inspect
import traceback
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from ferrule._model.exceptions import own_error
from ferrule._model.principal import Verifier, principal_to_wire
from ferrule._server.handler import Handler
from ferrule._server.signature import Signature
from ferrule.errors import McpError, ToolError

if TYPE_CHECKING:
    from ferrule._model.login import LoginRule

_INTERNAL_ERROR = -32603


def verifier_handler(verifier: Verifier) -> Handler:
    if not callable(verifier):
        raise TypeError("a verifier is a function that takes a token")
    return _handler(verifier, lambda arguments: arguments["token"], _principal)


def login_rule_handler(rule: LoginRule) -> Handler:
    from ferrule._model.login import LoginUser

    return _handler(rule, lambda arguments: LoginUser(**arguments), _verdict)


def _handler(check: Callable[[Any], Any], read: Callable[[Any], Any], to_wire: Callable[[Any], Any]) -> Handler:
    async def settled(answer: Awaitable[Any]) -> Any:
        with _reported_to_the_core():
            return to_wire(await answer)

    def on_thread(given: Any) -> Any:
        with _reported_to_the_core():
            answer = check(given)
            return settled(answer) if inspect.isawaitable(answer) else to_wire(answer)

    async def on_loop(given: Any) -> Any:
        return await on_thread(given)

    function = on_loop if inspect.iscoroutinefunction(check) else on_thread
    return Handler(function, Signature(function), lambda call: {"given": read(call.arguments())})


def _principal(answer: Any) -> dict[str, Any] | None:
    return None if answer is None or answer is False else principal_to_wire(answer)


def _verdict(answer: Any) -> bool | list[str]:
    """Anything else that is true, such as a name, may be a slip, so it admits nobody."""
    if answer is True or not answer:
        return bool(answer)
    if not isinstance(answer, list | tuple | set | frozenset):
        raise TypeError(f"allow must give True, False or a list of scopes, not {type(answer).__name__}")
    return list(answer)


@contextlib.contextmanager
def _reported_to_the_core() -> Iterator[None]:
    """A traceback often quotes the token. The core takes it out, and logs the rest."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(own_error(error), ToolError):
            raise
        raise McpError(_INTERNAL_ERROR, traceback.format_exc().strip()) from None
