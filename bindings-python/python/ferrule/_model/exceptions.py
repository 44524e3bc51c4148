"""What the exceptions that handlers raise mean, including those of `mcp` and fastmcp."""

from __future__ import annotations

from typing import Any, cast

from ferrule._util.interop import class_names, look_up
from ferrule.errors import McpError, ToolError


class InvalidArguments(Exception):
    """The arguments passed their schema, but the parameters' own types refuse them."""


class ResourceNotFound(ToolError):
    """Stands for `mcp`'s error of that meaning."""


_ERRORS: dict[str, type[Exception] | None] = {
    "mcp.McpError": McpError,
    "mcp.MCPError": McpError,
    "mcp.ToolError": ToolError,
    "mcp.ResourceError": ToolError,
    "mcp.ResourceNotFoundError": ResourceNotFound,
    "fastmcp.FastMCPError": ToolError,
    # These derive from the deliberate ones, but report a crash.
    "mcp.UnexpectedToolError": None,
    "mcp.UnexpectedResourceError": None,
}


def own_error(error: BaseException) -> BaseException:
    """The `ToolError` or `McpError` that an exception stands for, or else the exception itself."""
    if "builtins.BaseExceptionGroup" in class_names(type(error)):
        members = [own_error(member) for member in cast(Any, error).exceptions]
        if len(members) == 1:
            return members[0] if isinstance(members[0], ToolError | McpError) else error
        if all(isinstance(member, ToolError) for member in members):
            return ToolError("\n".join(map(str, members)))
        return error
    own = None if isinstance(error, ToolError | McpError) else look_up(_ERRORS, type(error))
    if own is None:
        return error
    converted = McpError(cast(Any, error).error) if own is McpError else own(str(error))
    converted.__cause__ = error
    return converted
