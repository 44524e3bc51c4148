"""The exceptions that a handler raises for its client, and those that a client raises."""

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


class ClientError(Exception):
    """A client got no usable answer from its server. `status` is the HTTP status, if that was the cause."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ClientTimeout(ClientError, TimeoutError):
    """A client's time ran out."""
