"""A server with `add(a, b)`, on stdio; `--port N` serves HTTP."""

import sys

from ferrule import Server

server = Server("quickstart")


@server.tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


if __name__ == "__main__":
    if "--port" in sys.argv:
        server.run("http", port=int(sys.argv[sys.argv.index("--port") + 1]))
    else:
        server.run()
