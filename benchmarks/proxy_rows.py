"""The row for proxies. Each puts the Rust server, as its child, on HTTP. Only the proxy's own CPU time is counted."""

import sys
from collections.abc import Iterator, Sequence

from clients import ADD, Http
from contenders import CONTENDERS, HERE, SERVER_CORE, Command, free_port, running, wait_for_port
from rows import FIGURES, Sampler, row
from sessions import InSession, open_session

FIGURES |= {"proxied": "a proxied `add`, CPU µs", "unproxied": "the same call made directly, CPU µs"}


class Streamed(InSession):
    """For a server that may reply with an event stream."""

    def check(self, replies: Sequence[bytes], ids: Sequence[int]) -> None:
        super().check([reply.rpartition(b"data: ")[2] for reply in replies], ids)


def _command(server: str, port: int) -> Command:
    program, [upstream] = CONTENDERS[server].command, CONTENDERS["rust"].command
    match server:
        case "cli":
            return [program[0], "proxy", upstream, "--http", str(port)]
        case "relay" | "hyper-relay":
            return [*program, str(port), upstream]
        case "mcp-proxy":
            return [*program, "--port", str(port), "--log-level", "ERROR", "--pass-environment", upstream]
        case "supergateway":
            options = ["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"]
            return [*program, *options, "--port", str(port), "--stdio", upstream]
    return [sys.executable, HERE / "servers/proxy.py", server, str(port), upstream]


def _cost(server: str, command: Command, port: int, figure: str, /, **settings: object) -> Iterator[Sampler]:
    with running(command, SERVER_CORE, **settings) as process:
        wait_for_port(process, port)
        client = Http(process.pid, port)
        # Some speak only the revisions with `initialize`, so all are called in a session.
        question = Streamed(ADD.method, ADD.params, ADD.is_right, open_session(client.url))
        client.cost(question, 2 if server == "supergateway" else 0)  # For its just-in-time compiler.
        yield lambda seconds: {figure: client.cost(question, seconds / 2).microseconds}


@row("proxy", "cli", "def", "relay", "hyper-relay", "fastmcp", "mcp-proxy", "supergateway")
def _proxy(server: str) -> Iterator[Sampler]:
    port = free_port()
    yield from _cost(server, _command(server, port), port, "proxied")


@row("unproxied", "rust")
def _unproxied(server: str) -> Iterator[Sampler]:
    port = free_port()
    yield from _cost(server, CONTENDERS[server].command, port, "unproxied", port=port)
