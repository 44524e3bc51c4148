"""Runs the user's check of a token as a handler."""

from __future__ import annotations

import contextlib
import inspect
import traceback
from collections.abc import Awaitable, Iterator
from typing import Any

from ferrule._model.auth import Verifier, principal_to_wire
from ferrule._model.exceptions import own_error
from ferrule._server.handler import Handler
from ferrule._server.signature import Signature
from ferrule.errors import McpError, ToolError

_INTERNAL_ERROR = -32603


def verifier_handler(verifier: Verifier) -> Handler:
    def verify(token: str) -> Any:
        with _reported_to_the_core():
            answer = verifier(token)
            return _settled(answer) if inspect.isawaitable(answer) else _to_wire(answer)

    async def verify_on_the_loop(token: str) -> Any:
        return await verify(token)

    if not callable(verifier):
        raise TypeError("a verifier is a function that takes a token")
    function = verify_on_the_loop if inspect.iscoroutinefunction(verifier) else verify
    return Handler(function, Signature(function), lambda call: call.arguments())


async def _settled(answer: Awaitable[Any]) -> Any:
    with _reported_to_the_core():
        return _to_wire(await answer)


def _to_wire(answer: Any) -> dict[str, Any] | None:
    return None if answer is None or answer is False else principal_to_wire(answer)


@contextlib.contextmanager
def _reported_to_the_core() -> Iterator[None]:
    """A traceback often quotes the token. The core takes it out, and logs the rest."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(own_error(error), ToolError):
            raise
        raise McpError(_INTERNAL_ERROR, traceback.format_exc().strip()) from None
