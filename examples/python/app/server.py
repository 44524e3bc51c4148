"""An MCP App: a table of support queues, and a chart that the page fills by calling a tool."""

import random
import sys
from dataclasses import dataclass
from pathlib import Path

from ferrule import Server, ToolError

server = Server("desk")

# Made-up figures: the tickets that each queue got on each of the last 14 days.
_random = random.Random(3)
TICKETS = {
    name: [max(1, round(_random.gauss(usual + trend * day, usual / 6))) for day in range(14)]
    for name, usual, trend in [
        ("Billing", 34, -0.9),
        ("Shipping", 18, 1.7),
        ("Returns", 15, 0.2),
        ("Accounts", 11, -0.3),
    ]
}


@dataclass
class Queue:
    name: str
    this_week: int
    last_week: int


@server.tool(app="ui://desk/board")
def queues() -> list[Queue]:
    """Show how many tickets each support queue got this week and last."""
    return [Queue(name, sum(days[7:]), sum(days[:7])) for name, days in TICKETS.items()]


@server.tool(app_only=True)
def history(queue: str) -> list[int]:
    """The tickets of one queue, day by day."""
    if queue not in TICKETS:
        raise ToolError(f"There is no queue called {queue}.")
    return TICKETS[queue]


@server.resource("ui://desk/board", meta={"ui": {"prefersBorder": True}})
def board() -> str:
    return Path(__file__).with_name("board.html").read_text(encoding="utf-8")


if __name__ == "__main__":
    if "--port" in sys.argv:
        server.run("http", port=int(sys.argv[-1]))
    else:
        server.run()
