"""The server that the fault tests mistreat. It serves stdio, or HTTP if the settings in its argument have a port."""

import asyncio
import json
import logging
import resource
import sys
import threading
import time

from ferrule import Auth, Context, Principal, Server

settings = json.loads(sys.argv[1])
if "descriptors" in settings:
    resource.setrlimit(resource.RLIMIT_NOFILE, (settings["descriptors"],) * 2)
logging.disable()

# Any token is good, and names its principal.
auth = Auth(verifier=lambda token: Principal(token)) if settings.get("auth") else None
workers = settings.get("workers", 128)
server = Server("target", limits=settings.get("limits"), max_workers=workers, auth=auth, store=settings.get("store"))
released = threading.Event()
released_async = asyncio.Event()
blocked = []


@server.tool
def add(a: int, b: int) -> int:
    return a + b


@server.tool
def fill(size: int) -> str:
    return "x" * size


@server.tool
async def fill_async(size: int) -> str:
    return "x" * size


@server.tool
def chatter(count: int, size: int, ctx: Context) -> str:
    for step in range(count):
        ctx.report_progress(step, count, "x" * size)
    blocked.append(None)
    return "done"


@server.tool
def echo(text: str, pause: float = 0) -> str:
    if pause:
        time.sleep(pause)
    return text


@server.tool
async def echo_async(text: str, pause: float = 0) -> str:
    await asyncio.sleep(pause)
    return text


@server.tool(input_schema={"type": "object", "properties": {"items": {"type": "array"}}})
def count(items) -> int:
    return len(items)


@server.tool
def block(text: str = "") -> None:
    blocked.append(None)
    released.wait()


@server.tool
async def wait(text: str = "", size: int = 0) -> str:
    blocked.append(None)
    await released_async.wait()
    return "x" * size


@server.tool(task=True)
async def task(text: str = "", size: int = 0) -> str:
    return await wait(text, size)


@server.tool
async def ask(ctx: Context, text: str = "") -> str:
    return (await ctx.elicit("Go on?")).action


@server.tool
async def count_blocked() -> int:
    return len(blocked)


@server.tool
async def release() -> None:
    released.set()
    released_async.set()


@server.tool
def announce(uri: str, times: int = 1) -> None:
    for _ in range(times):
        server.notify_resource_updated(uri)


@server.resource("note://{name}")
def note(name: str) -> str:
    return name


for name, pattern in {"nested": "^(a+)+$", "lookahead": "^((?=a)a+)+$", "backreference": r"^(a+)+\1$"}.items():
    words = {"type": "array", "items": {"type": "string", "pattern": pattern}}
    server.register_tool(lambda words: "ok", name=name, input_schema={"type": "object", "properties": {"words": words}})
    table = {"type": "object", "patternProperties": {pattern: {"type": "integer"}}, "additionalProperties": False}
    tables = {"type": "array", "items": {"anyOf": [{"type": "null"}, {"$ref": "#/properties/table"}]}}
    schema = {"type": "object", "properties": {"table": table, "tables": tables, "free": {"type": "object"}}}
    server.register_tool(lambda **_: "ok", name=f"{name}_names", input_schema=schema)

if "port" in settings:
    server.run("http", port=settings["port"])
else:
    server.run()
