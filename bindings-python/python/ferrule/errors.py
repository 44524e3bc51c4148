"""The exceptions that mean something to a client."""

from typing import Any


class ToolError(Exception):
    """A failure whose text is meant for the client. Any other exception's text goes only to the log."""


class McpError(Exception):
    """A JSON-RPC error. Raised from a handler, it is sent as it is."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return self.message


class Cancelled(BaseException):
    """Raised in a `def` handler that waits for an answer when its call is cancelled or the question expires."""
