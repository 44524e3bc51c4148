"""A server on the official Python SDK, on stdio; `--port 0` serves HTTP."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("peer", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@server.resource("note://today")
def note() -> str:
    return "Buy milk"


@server.prompt()
def greet(name: str) -> str:
    return f"Hello, {name}"


if "--port" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
