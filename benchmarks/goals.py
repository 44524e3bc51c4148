"""The targets. Each compares two figures from one run, as a ratio unless it says otherwise."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from contenders import HAND_WRITTEN, PEERS, PYTHON
from work import WORKS, held_out

# The median of each figure, by its name and its server.
Results = dict[str, dict[str, float]]

FLOORS = {"def": "floor", "rust": "rust-floor", "perl": "perl-floor"}
# A floor implements no MCP, so a server is allowed this multiple of it.
NEAR = 1.25


@dataclass(frozen=True)
class Goal:
    """`figure` of each of `servers`, over `base` (by default the same figure) of the best of `peers` or of itself."""

    title: str
    figure: str
    peers: Sequence[str] = ()
    base: str | None = None
    best: Callable[[Iterable[float]], float] = min
    at_least: float = 0
    at_most: float = math.inf
    servers: Sequence[str] = tuple(PYTHON)
    compare: Callable[[float, float], float] = operator.truediv

    def ratios(self, results: Results) -> dict[str, float]:
        """The ratio for each server, where all that it needs was measured."""
        ours, bases = results.get(self.figure, {}), results.get(self.base or self.figure, {})
        rivals = {server: self.peers or [server] for server in self.servers if server in ours}
        return {
            server: self.compare(ours[server], self.best(bases[peer] for peer in peers))
            for server, peers in rivals.items()
            if all(peer in bases for peer in peers)
        }

    def holds(self, ratio: float) -> bool:
        return self.at_least <= ratio <= self.at_most


@dataclass(frozen=True)
class Gain:
    """`mcp`'s CPU time for one call, as a multiple of Ferrule's. `target` is for Python."""

    title: str
    figure: str
    target: float

    def ratios(self, results: Results) -> dict[str, float]:
        costs = results.get(self.figure, {})
        ours = [server for server in ("def", *HAND_WRITTEN) if server in costs and "mcp" in costs]
        return {server: costs["mcp"] / costs[server] for server in ours}

    def holds(self, server: str, ratio: float) -> bool:
        return ratio >= (min(self.target, 2) if server in HAND_WRITTEN else self.target)

    def is_near_floor(self, server: str, results: Results) -> bool:
        costs = results[self.figure]
        return costs[server] <= NEAR * costs.get(FLOORS.get(server, ""), 0)


GAINS = [
    Gain("`add`", "one", 6),
    *(Gain(work.title + " (held out)" * (name in held_out.WORKS), name, work.target) for name, work in WORKS.items()),
]

PROXIES = ["fastmcp", "mcp-proxy", "supergateway"]
RUNNERS = ["cli", "shell"]
GOALS = [
    Goal("HTTP calls/s, to mcp's", "http", ["mcp"], at_least=25, servers=["def"]),
    Goal("the same with `async def`", "http", ["mcp"], at_least=22, servers=["async"]),
    Goal("the same with a nested model in and out", "nested-load", ["mcp"], at_least=15, servers=["def"]),
    Goal("HTTP calls/s, to rmcp's", "http", ["rmcp"], at_least=2),
    Goal("CPU a call, to hyper's", "cpu", ["hyper"], at_most=2),
    Goal("calls/s beside a busy thread, to mcp's without one", "busy", ["mcp"], "two-cores", at_least=1),
    Goal("CPU-bound calls/s on two cores, to on one", "cpu-2", base="cpu-1", at_least=1.7, servers=["free-threaded"]),
    Goal("stdio calls/s, to the fastest peer's", "stdio", PEERS, best=max, at_least=4),
    Goal("stdio latency, to mcp's", "latency", ["mcp"], at_most=1 / 3),
    Goal("stdio latency, to the fastest peer's", "latency", PEERS, at_most=1),
    Goal("start, to mcp's", "start", ["mcp"], at_most=1 / 3),
    Goal("start with 50 tools that have models, to mcp's", "start-50", ["mcp"], at_most=1 / 4),
    Goal("the same, to the floor's", "start-50", ["floor"], at_most=NEAR, servers=["def"]),
    Goal("start with 500 tools that have models, to mcp's", "start-500", ["mcp"], at_most=1 / 2),
    Goal("start of the command, to rmcp's", "start", ["rmcp"], at_most=2, servers=["cli"]),
    Goal("time to list 1,000 tools, to rmcp's", "list", ["rmcp"], at_most=1),
    # "No slower", with room for the difference between two runs of one server.
    Goal("calls/s among 1,000 tools, to among 2", "many", base="few", at_least=0.95),
    Goal("a read among 1,000 templates, to with 1", "templates", base="template", at_most=1.2),
    Goal("`initialize` after 10,000 others, to the first", "sessions", base="session", at_most=1.2),
    Goal("1 MB echo over HTTP, to the fastest peer's", "echo-http", PEERS, at_most=1),
    Goal("1 MB echo over stdio, to the fastest peer's", "echo-stdio", PEERS, at_most=1),
    # "Linear", with room for 10 MB not fitting the processor's cache.
    Goal("10 MB echo over HTTP, to 1 MB", "echo-http-10", base="echo-http", at_most=15),
    Goal("10 MB echo over stdio, to 1 MB", "echo-stdio-10", base="echo-stdio", at_most=15),
    Goal("memory under load, to mcp's", "memory", ["mcp"], at_most=0.5),
    Goal("memory for 100,000 rows, to mcp's", "many-rows-memory", ["mcp"], at_most=1),
    Goal("memory for four 10 MB calls, to mcp's", "large-memory", ["mcp"], at_most=1),
    Goal("CPU of `server.call_tool` of `add`, to mcp's", "direct", ["mcp"], at_most=1, servers=["async"]),
    Goal("the same where both have a `def` tool", "direct", ["mcp"], "direct-def", at_most=1, servers=["def"]),
    Goal("the same of 1,000 models, to its floor", "direct-rows", base="direct-floor", at_most=1.5),
    Goal("CPU of the client on stdio, to mcp's", "client-stdio", ["mcp"], at_most=1 / 4),
    Goal("CPU of the client over HTTP, to mcp's", "client-http", ["mcp"], at_most=1 / 8),
    Goal("calls/s mounted in FastAPI, to mcp's", "uvicorn", ["mcp"], at_least=3),
    Goal(
        "start from GitHub's description, to fastmcp's", "openapi", ["fastmcp"], at_most=0.1, servers=["async", "cli"]
    ),
    Goal("memory for that, to fastmcp's", "openapi-memory", ["fastmcp"], at_most=0.5, servers=["async", "cli"]),
    Goal("CPU of a FastAPI route, to the best peer's", "route", ["fastmcp", "fastapi-mcp"], at_most=1 / 3),
    Goal("calls/s with Redis as the store, to without", "store", base="no-store", at_least=0.95),
    Goal("CPU of a proxied `add`, to the best peer's", "proxied", PROXIES, at_most=1 / 20, servers=["cli", "def"]),
    Goal(
        "the same for relays that parse nothing", "proxied", PROXIES, at_most=1 / 20, servers=["relay", "hyper-relay"]
    ),
    Goal(
        "CPU of a proxied `add`, to a direct call in Rust",
        "proxied",
        ["rust"],
        "unproxied",
        at_most=3,
        servers=["cli", "def"],
    ),
    Goal(
        "calls/s with a login's token, to without auth",
        "login",
        base="no-login",
        at_least=1 / 1.1,
        servers=["def", "rust"],
    ),
    Goal("time to run `true`, to asyncio's", "run", ["asyncio"], at_most=1, servers=RUNNERS),
    Goal("the same in a 1 GB process", "run-heap", ["asyncio"], at_most=1, servers=["shell"]),
    Goal("server CPU to run `true`, to asyncio's", "run-cpu", ["asyncio"], at_most=1, servers=RUNNERS),
    Goal("that CPU in a 1 GB process", "run-heap-cpu", ["asyncio"], at_most=1, servers=["shell"]),
    Goal("ms that the sandbox adds", "run-sandbox", base="run", at_most=1, servers=RUNNERS, compare=operator.sub),
]
