"""The server that the transcripts expect, in Python."""

import asyncio

from ferrule import Audio, Context, Elicit, InputRequired, Server, ToolError, ToolResult

server = Server("transcript", version="1", instructions="Be brief.")
FORM = {"type": "object", "properties": {"sure": {"type": "boolean"}}, "required": ["sure"]}


@server.tool(
    description="Adds.",
    annotations={"readOnlyHint": True},
    input_schema={
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
        "required": ["a"],
        "additionalProperties": False,
    },
    output_schema={"type": "object", "properties": {"sum": {"type": "integer", "maximum": 100}}},
)
def add(a, b=10):
    return {"sum": a + b}


@server.tool(input_schema={"type": "object"})
def echo(text):
    print("This must not reach the wire.", flush=True)
    return text


@server.tool
def whole():
    return ToolResult(["A sound:", Audio(b"\0\1\2", "audio/wav")], {"loud": False}, meta={"acme/cost": 3})


@server.tool
def nothing():
    pass


@server.tool
def refuse():
    raise ToolError("Not today.")


@server.tool
def crash():
    raise RuntimeError("a secret")


@server.tool
def count(ctx: Context):
    ctx.report_progress(1, 2, "one")
    ctx.debug("quiet")
    ctx.warning("loud")
    ctx.report_progress(2)
    return "counted"


@server.tool
async def hang(ctx: Context):
    try:
        await ctx.report_progress(0)
        await asyncio.Future()
    finally:
        server.notify_resource_updated("note://today")


@server.tool
def confirm(ctx: Context):
    if ctx.request_state is None:
        return InputRequired({"check": Elicit("Sure?", FORM)}, state="kept")
    return ctx.request_state if ctx.input_responses["check"].get("content", {}).get("sure") else "no"


@server.tool
def ask(ctx: Context):
    return ctx.elicit("Sure?", FORM).action


@server.tool
def client(ctx: Context):
    return (ctx.client_info or {}).get("name", "unknown")


@server.tool
def shrink():
    server.remove_tool("nothing")


@server.resource("note://today")
def note():
    return "Buy milk."


@server.resource("note://logo", mime_type="image/png")
def logo():
    return b"\x00\xff"


@server.resource("ticket://{id}")
def ticket(id: str):
    return None if id == "0" else {"id": id}


@server.prompt
def greet(name: str):
    return f"Greet {name}."


@server.completion
def complete(argument):
    return ["Ada", "Alan"] if argument["value"] == "A" else []


server.run()
