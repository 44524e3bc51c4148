"""One replica of the server that test_replicas.py runs several of. Its tools note what they do in a file."""

import argparse
import asyncio
import logging
import os

from ferrule import Context, Elicit, InputRequired, Server

NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--store")
parser.add_argument("--journal", required=True)
parser.add_argument("--state-key", action="append", default=[])
parser.add_argument("--session-timeout", type=float, default=3600)
parser.add_argument("--max-sessions", type=int, default=100)
parser.add_argument("--replica-timeout", type=float, default=1.5)
options = parser.parse_args()
logging.basicConfig(level=logging.DEBUG, format="%(message)s")

limits = {name: getattr(options, name) for name in ["replica_timeout", "session_timeout", "max_sessions"]}
server = Server("the desk", store=options.store, state_keys=options.state_key, limits=limits)


def note(line):
    with open(options.journal, "a") as journal:
        print(line, file=journal)


@server.tool
def process_id() -> int:
    return os.getpid()


@server.tool(task=True)
async def work(label: str, ctx: Context, gate: str = "/") -> str:
    """Runs until a file exists."""
    note(f"started {label}")
    await ctx.report_progress(1, message=str(os.getpid()))
    try:
        while not os.path.exists(gate):
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        note(f"cancelled {label}")
        raise
    note(f"finished {label}")
    return label


@server.tool(task=True)
async def ask(ctx: Context, times: int = 1, gate: str = "/") -> str:
    """Asks for names, and works on them."""
    names = [(await ctx.elicit("Who?", NAME)).data["name"] for _ in range(times)]
    await ctx.info({"names": names})
    return await work(" ".join(names), ctx, gate)


@server.tool
async def fill(size: int, ctx: Context, gate: str = "/"):
    await ctx.elicit("Who?", NAME)
    await work("filling", ctx, gate)
    return "x" * size


@server.tool
def remember(ctx: Context):
    return ctx.request_state or InputRequired({"who": Elicit("Who?", NAME)}, state="remembered")


@server.tool
async def pay(ctx: Context, gate: str = "/"):
    if not (ctx.request_state and ctx.input_responses):
        return InputRequired({"who": Elicit("Who?", NAME)}, state="quoted")
    return await work("paying", ctx, gate)


@server.tool(task=True)
def repeat(size: int):
    return "x" * size


@server.tool
async def chatter(ctx: Context):
    await ctx.info("chat")
    await ctx.error("alarm")
    return ctx.client_info


@server.tool
def change(uri: str):
    server.notify_resource_updated(uri)


@server.tool
def grow():
    server.register_tool(lambda: None, name="grown")


@server.resource("note://{name}")
def read_note(name: str) -> str:
    return name


server.run("http", port=options.port)
