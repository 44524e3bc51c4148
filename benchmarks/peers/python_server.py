"""`mcp` or `fastmcp`, as its argument says, at its fastest: async tools, uvloop, httptools, JSON replies, no log."""

import functools
import os
import sys

import uvloop

from python_tools import further_tools


async def add(a: int, b: int) -> int:
    return a + b


async def echo(text: str) -> str:
    return text


# By default both would send the text of `echo` twice, as content and as a structured result.
if sys.argv[1] == "mcp":
    from mcp.server.mcpserver import Image, MCPServer

    server = MCPServer("bench", log_level="ERROR")
    server.tool(description="Return the text.", structured_output=False)(echo)
    for name, function in further_tools(Image, is_async=True):
        server.tool(name=name)(function)
    http_app, stdio_options = functools.partial(server.streamable_http_app, max_request_body_size=16 << 20), {}
else:
    from fastmcp import FastMCP

    server = FastMCP("bench")
    server.tool(description="Return the text.", output_schema=None)(echo)
    http_app, stdio_options = server.http_app, {"show_banner": False, "log_level": "ERROR"}

for name in [*(f"add{number}" for number in range(2, int(os.environ["BENCH_TOOLS"]))), "add"]:
    server.tool(name=name, description="Add two integers.")(add)

if __name__ == "__main__":
    if "BENCH_PORT" in os.environ:
        import uvicorn

        app = http_app(json_response=True, stateless_http=True)
        uvicorn.run(app, port=int(os.environ["BENCH_PORT"]), loop="uvloop", http="httptools", access_log=False)
    else:
        uvloop.run(server.run_stdio_async(**stdio_options))
