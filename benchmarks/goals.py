"""The targets. Each is a ratio of two figures from one run."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from contenders import PEERS, PYTHON

# The median of each figure, by its name and its server.
Results = dict[str, dict[str, float]]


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

    def ratios(self, results: Results) -> dict[str, float]:
        """The ratio for each server, where all that it needs was measured."""
        ours, bases = results.get(self.figure, {}), results.get(self.base or self.figure, {})
        rivals = {server: self.peers or [server] for server in self.servers if server in ours}
        return {
            server: ours[server] / self.best(bases[peer] for peer in peers)
            for server, peers in rivals.items()
            if all(peer in bases for peer in peers)
        }

    def holds(self, ratio: float) -> bool:
        return self.at_least <= ratio <= self.at_most


GOALS = [
    Goal("HTTP calls/s, to mcp's", "http", ["mcp"], at_least=20),
    Goal("HTTP calls/s, to rmcp's", "http", ["rmcp"], at_least=2),
    Goal("CPU a call, to hyper's", "cpu", ["hyper"], at_most=2),
    Goal("calls/s beside a busy thread, to mcp's without one", "busy", ["mcp"], "two-cores", at_least=1),
    Goal("stdio calls/s, to the fastest peer's", "stdio", PEERS, best=max, at_least=4),
    Goal("stdio latency, to mcp's", "latency", ["mcp"], at_most=1 / 3),
    Goal("start, to mcp's", "start", ["mcp"], at_most=1 / 3),
    Goal("start of the command, to rmcp's", "start", ["rmcp"], at_most=2, servers=["cli"]),
    Goal("time to list 1,000 tools, to rmcp's", "list", ["rmcp"], at_most=1),
    # "No slower", with room for the difference between two runs of one server.
    Goal("calls/s among 1,000 tools, to among 2", "many", base="few", at_least=0.95),
    Goal("1 MB echo over HTTP, to the fastest peer's", "echo-http", PEERS, at_most=1),
    Goal("1 MB echo over stdio, to the fastest peer's", "echo-stdio", PEERS, at_most=1),
    # "Linear", with room for 10 MB not fitting the processor's cache.
    Goal("10 MB echo over HTTP, to 1 MB", "echo-http-10", base="echo-http", at_most=15),
    Goal("10 MB echo over stdio, to 1 MB", "echo-stdio-10", base="echo-stdio", at_most=15),
    Goal("memory under load, to mcp's", "memory", ["mcp"], at_most=0.5),
    Goal("calls/s mounted in FastAPI, to mcp's", "uvicorn", ["mcp"], at_least=3),
    Goal("calls/s with Redis as the store, to without", "store", base="no-store", at_least=0.95),
]
