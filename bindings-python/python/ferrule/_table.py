"""The callables of one server, under the tokens by which the core knows them."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from ferrule._log import LEVELS, logger
from ferrule._native import Mailbox

if TYPE_CHECKING:
    from ferrule._handler import Handler


class Table:
    """Only the server holds this. Threads refer to it weakly, so a dropped server is collected."""

    def __init__(self) -> None:
        self.handlers: dict[int, Handler] = {}
        self.for_threads = Mailbox()
        self.for_loop = Mailbox()
        self._tokens = itertools.count(1)

    def add(self, handler: Handler) -> tuple[Mailbox, int]:
        """Where the core should queue the handler's calls, and under which token."""
        token = next(self._tokens)
        self.handlers[token] = handler
        return self.for_loop if handler.is_async else self.for_threads, token

    def take_notice(self, notice: tuple[str, Any]) -> None:
        kind, detail = notice
        if kind == "released":
            self.handlers.pop(detail, None)
        else:
            logger.log(LEVELS[kind], "%s", detail)

    def tidy(self, *mailboxes: Mailbox) -> None:
        """Deals with notices now, for when nothing else may be taking them."""
        for mailbox in mailboxes:
            while (notice := mailbox.take_notice()) is not None:
                if isinstance(notice, tuple):
                    self.take_notice(notice)
