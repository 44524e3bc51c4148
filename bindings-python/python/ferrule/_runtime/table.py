"""The callables of one server, under the tokens by which the core knows them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ferrule._native import Mailbox
from ferrule._runtime.request_scope import VISITS, tokens
from ferrule._util.log import LEVELS, logger

if TYPE_CHECKING:
    from ferrule._server.handler import Handler
    from ferrule._server.middleware import Middleware
    from ferrule._server.server import Server


class Table:
    """Only the server holds this. Threads refer to it weakly, so a dropped server is collected."""

    def __init__(self) -> None:
        self.handlers: dict[int, Handler] = {}
        self.for_threads = Mailbox()
        self.for_loop = Mailbox()
        self.middleware: list[Middleware] = []
        # Whether a call may meet middleware: this server's, or an includer's.
        self.is_wrapped = False
        self.included: list[Server] = []
        self._errands: dict[int, Callable[[], None]] = {}

    def add(self, handler: Handler) -> tuple[Mailbox, int]:
        """Where the core should queue the handler's calls, and under which token."""
        token = next(tokens)
        self.handlers[token] = handler
        return self.for_loop if handler.is_async else self.for_threads, token

    @contextlib.contextmanager
    def errand(self, work: Callable[[], None]) -> Iterator[None]:
        """Has a worker thread do `work`, unless the block is left first."""
        token = next(tokens)
        self._errands[token] = work
        try:
            self.for_threads.wake(token)
            yield
        finally:
            self._errands.pop(token, None)

    def take_notice(self, notice: tuple[str, Any] | int) -> None:
        if isinstance(notice, int):
            # An errand's token, or the tag of a request whose last work has ended.
            VISITS.pop(notice, None)
            if (work := self._errands.pop(notice, None)) is not None:
                work()
            return
        kind, detail = notice
        if kind == "released":
            self.handlers.pop(detail, None)
        else:
            logger.log(LEVELS[kind], "%s", detail)

    def tidy(self, *mailboxes: Mailbox) -> None:
        """Deals with notices now, for when nothing else may be taking them."""
        for mailbox in mailboxes:
            for notice in list(iter(mailbox.take_notice, None)):
                if isinstance(notice, int) and notice in self._errands:
                    mailbox.wake(notice)
                else:
                    self.take_notice(notice)
