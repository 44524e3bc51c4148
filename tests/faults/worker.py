"""One of the workers that test_killed_workers.py kills. It takes a socket's descriptor, and a file to note runs in."""

import asyncio
import sys

from ferrule import Context, Elicit, InputRequired, Server

server = Server("desk")


@server.tool
async def plain(label: str) -> str:
    with open(sys.argv[2], "a") as journal:
        print(label, file=journal)
    await asyncio.sleep(0.01)
    return label


@server.tool
async def pausing(label: str, ctx: Context) -> str:
    await ctx.elicit("Sure?")
    return await plain(label)


@server.tool
async def returning(label: str, ctx: Context):
    return await plain(label) if ctx.request_state else InputRequired({"sure": Elicit("Sure?")}, state="asked")


@server.tool(task=True)
async def lasting(label: str) -> str:
    await plain(label)
    await asyncio.sleep(0.1)
    return label


server.run("http", listener=int(sys.argv[1]))
