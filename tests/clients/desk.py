"""A small server for the official clients to use, on stdio; `--port N` serves HTTP."""

import sys

from pydantic import BaseModel

from ferrule import Context, Server

server = Server("desk", version="1.0")
began = []


class Ticket(BaseModel):
    id: int
    tags: list[str] = []


@server.tool
def add(a: int, b: int, ctx: Context) -> int:
    ctx.report_progress(1, 1)
    return a + b


@server.tool
async def open_ticket(id: int, tag: str | None = None) -> Ticket:
    return Ticket(id=id, tags=[tag] if tag else [])


@server.tool
def interview(ctx: Context) -> str:
    began.append("sync")
    name, said, roots = ctx.elicit("Name?", str), ctx.sample("Greet them."), ctx.list_roots()
    return f"{name.data} {said.text} {roots[0].uri} {began.count('sync')}"


@server.tool
async def interview_async(ctx: Context) -> str:
    began.append("async")
    name, said, roots = await ctx.elicit("Name?", str), await ctx.sample("Greet them."), await ctx.list_roots()
    return f"{name.data} {said.text} {roots[0].uri} {began.count('async')}"


@server.resource("notes://today")
def today() -> str:
    return "Quiet."


@server.resource("ticket://{id}")
async def ticket(id: int) -> str:
    return f"Ticket {id:d}"


@server.prompt
def triage(id: int, tone: str = "calm") -> str:
    return f"Triage {id}, {tone}."


if "--port" in sys.argv:
    server.run("sse" if "--sse" in sys.argv else "http", port=int(sys.argv[-1]))
else:
    server.run()
