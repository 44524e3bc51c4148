"""The server that the official conformance suite expects, on the public API only."""

import argparse
import asyncio
import io
import json
import os
import struct
import wave
import zlib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ferrule import (
    Audio,
    Context,
    Elicit,
    EmbeddedResource,
    Image,
    InputRequired,
    ListRoots,
    McpError,
    Sample,
    Server,
    ToolError,
)

server = Server("ferrule-conformance", version="1.0", store=os.environ.get("CONFORMANCE_STORE"))
server.add_skills(Path(__file__).with_name("skills"))


def one_pixel():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0)
    body = chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(b"\0\xff\0\0")) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + body


def silence():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return file.getvalue()


@server.tool
def test_simple_text() -> str:
    """Returns text."""
    return "This is a simple text response for testing."


@server.tool
def test_image_content() -> Image:
    """Returns an image."""
    return Image(one_pixel())


@server.tool
def test_audio_content() -> Audio:
    """Returns a sound."""
    return Audio(silence())


@server.tool
def test_embedded_resource() -> EmbeddedResource:
    """Returns a resource in place."""
    return EmbeddedResource("test://embedded-resource", "This is an embedded resource content.", "text/plain")


@server.tool
def test_multiple_content_types():
    """Returns text, an image and a resource."""
    data = json.dumps({"test": "data", "value": 123})
    resource = EmbeddedResource("test://mixed-content-resource", data, "application/json")
    return ["Multiple content types test:", Image(one_pixel()), resource]


@server.tool
def test_error_handling():
    """Fails."""
    raise ToolError("This tool intentionally returns an error for testing")


@server.tool(name="test_logging_tool")
@server.tool
async def test_tool_with_logging(ctx: Context) -> str:
    """Logs three times."""
    for text in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        await ctx.info(text)
        await asyncio.sleep(0.05)
    return "Logged."


@server.tool
async def test_tool_with_progress(ctx: Context) -> str:
    """Reports progress three times."""
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "Done."


@server.tool
def test_header_parameter(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Takes an argument that also travels in a header."""
    return region


@server.tool(
    input_schema={
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": {
                "$anchor": "addressDef",
                "type": "object",
                "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
            }
        },
        "properties": {
            "name": {"type": "string"},
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": {"type": "string"},
            "email": {"type": "string"},
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    }
)
def json_schema_2020_12_tool(**contact):
    """Has a schema with the keywords of 2020-12."""
    return contact


@server.tool
def test_trigger_tool_change() -> str:
    """Adds a tool and takes it away again, so that replicas keep the same list."""
    server.register_tool(lambda: "here", name="passing", description="Comes and goes.")
    server.remove_tool("passing")
    return "Changed."


@server.tool
def test_trigger_prompt_change() -> str:
    """Adds a prompt and takes it away again, so that replicas keep the same list."""
    server.register_prompt(lambda: "here", name="passing", description="Comes and goes.")
    server.remove_prompt("passing")
    return "Changed."


# Tools that pause for an answer.


class Account(BaseModel):
    username: str
    email: str


class Profile(BaseModel):
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


@server.tool(name="test_missing_capability")
@server.tool
def test_sampling(ctx: Context, prompt: str = "Say something.") -> str:
    """Asks the client's model."""
    return f"LLM response: {ctx.sample(prompt, max_tokens=100).text}"


@server.tool(name="test_streaming_elicitation")
@server.tool
async def test_elicitation(ctx: Context, message: str = "Who are you?") -> str:
    """Asks the user."""
    answer = await ctx.elicit(message, Account)
    return f"User response: action={answer.action}, content={answer.data}"


@server.tool
def test_elicitation_sep1034_defaults(ctx: Context) -> str:
    """Asks with a default for each type."""
    answer = ctx.elicit("Check your profile.", Profile)
    return f"Elicitation completed: action={answer.action}, content={answer.data}"


@server.tool
def test_elicitation_sep1330_enums(ctx: Context) -> str:
    """Asks with each kind of choice."""
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{n}", "title": f"Value {n}"} for n in (1, 2, 3)]
    fields = {
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["1", "2", "3"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    answer = ctx.elicit("Choose.", {"type": "object", "properties": fields})
    return f"Elicitation completed: action={answer.action}, content={answer.data}"


# Handlers that return for an answer, and are entered again.


def form(message, field, kind="string"):
    return Elicit(message, {"type": "object", "properties": {field: {"type": kind}}, "required": [field]})


NAME = form("What is your name?", "name")


@server.tool
def test_input_required_result_elicitation(ctx: Context):
    """Asks for a name."""
    if name := ctx.input_responses.get("user_name", {}).get("content", {}).get("name"):
        return f"Hello, {name}!"
    return InputRequired({"user_name": NAME})


@server.tool
def test_input_required_result_sampling(ctx: Context):
    """Asks the client's model."""
    question = Sample("What is the capital of France?", max_tokens=100)
    if response := ctx.input_responses.get("capital_question"):
        return question.read(response).text
    return InputRequired({"capital_question": question})


@server.tool
def test_input_required_result_list_roots(ctx: Context):
    """Asks for the roots."""
    if response := ctx.input_responses.get("client_roots"):
        return ", ".join(root.uri for root in ListRoots().read(response))
    return InputRequired({"client_roots": ListRoots()})


@server.tool(name="test_input_required_result_tampered_state")
@server.tool
def test_input_required_result_request_state(ctx: Context):
    """Asks, and keeps state."""
    if ctx.request_state == "asked" and "confirm" in ctx.input_responses:
        return "state-ok"
    return InputRequired({"confirm": form("Please confirm", "ok", "boolean")}, state="asked")


@server.tool
def test_input_required_result_multiple_inputs(ctx: Context):
    """Asks three things at once."""
    greeting = Sample("Generate a greeting", max_tokens=50)
    questions = {"user_name": NAME, "greeting": greeting, "client_roots": ListRoots()}
    if ctx.input_responses.keys() >= questions.keys():
        return "All three came."
    return InputRequired(questions, state="asked")


@server.tool
def test_input_required_result_multi_round(ctx: Context):
    """Asks twice."""
    if "step2" in ctx.input_responses:
        return f"{ctx.request_state['name']} likes {ctx.input_responses['step2']['content']['color']}."
    if "step1" in ctx.input_responses:
        question = form("Step 2: What is your favorite color?", "color")
        return InputRequired({"step2": question}, state=ctx.input_responses["step1"]["content"])
    return InputRequired({"step1": form("Step 1: What is your name?", "name")}, state={})


@server.tool
def test_input_required_result_capabilities(ctx: Context):
    """Asks only what the client can answer."""
    questions = {"elicitation": NAME, "sampling": Sample("Say something."), "roots": ListRoots()}
    possible = {name: question for name, question in questions.items() if name in ctx.client_capabilities}
    return InputRequired(possible) if possible and not ctx.input_responses else "Nothing more to ask."


@server.prompt
def test_input_required_result_prompt(ctx: Context):
    """Asks before it speaks."""
    if response := ctx.input_responses.get("user_context"):
        return f"Use this context: {response['content']['context']}"
    return InputRequired({"user_context": form("What context should the prompt use?", "context")})


# Tasks.


@server.tool
def greet(name: str) -> str:
    """Is never a task."""
    return f"Hello, {name}!"


@server.tool(task=True)
async def slow_compute(seconds: float, label: str = "work") -> str:
    """Takes its time."""
    await asyncio.sleep(seconds)
    return f"Finished {label}."


@server.tool(task="required")
def failing_job():
    """Ends with a tool error."""
    raise ToolError("This job always fails.")


@server.tool(task=True)
def protocol_error_job():
    """Ends with a protocol error."""
    raise McpError(-32603, "This job always breaks.")


@server.tool(task=True)
def confirm_delete(filename: str, ctx: Context) -> str:
    """Asks in mid-task."""
    answer = ctx.elicit(f"Delete {filename}?", {"type": "object", "properties": {"confirm": {"type": "boolean"}}})
    return "Deleted." if answer.action == "accept" and answer.data.get("confirm") else "Kept."


@server.tool(task=True)
async def multi_input(ctx: Context) -> str:
    """Asks two things at once in mid-task."""
    fields = {"type": "object", "properties": {"name": {"type": "string"}, "confirm": {"type": "boolean"}}}
    answers = await asyncio.gather(ctx.elicit("Who asks?", fields), ctx.elicit("Who approves?", fields))
    return ", ".join(answer.action for answer in answers)


@server.tool(task="after_input")
def test_tool_with_task(ctx: Context):
    """Asks first, and works as a task."""
    return test_input_required_result_elicitation(ctx)


@server.resource("test://static-text", mime_type="text/plain")
def static_text():
    """Some text."""
    return "This is the content of the static text resource."


@server.resource("test://static-binary", mime_type="image/png")
def static_binary():
    """An image."""
    return one_pixel()


@server.resource("test://watched-resource")
def watched():
    """Something to subscribe to."""
    return "Unchanged."


@server.resource("test://template/{id}/data", mime_type="application/json")
def template(id: str):
    """Data by id."""
    return {"id": id, "templateTest": True, "data": f"Data for ID: {id}"}


@server.prompt
def test_simple_prompt():
    """Has no arguments."""
    return "This is a simple prompt for testing."


@server.prompt
def test_prompt_with_arguments(arg1: str, arg2: str):
    """Has two arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@server.prompt
def test_prompt_with_embedded_resource(resourceUri: str):
    """Holds a resource."""
    resource = EmbeddedResource(resourceUri, "Embedded resource content for testing.", "text/plain")
    return [resource, "Please process the embedded resource above."]


@server.prompt
def test_prompt_with_image():
    """Holds an image."""
    return [Image(one_pixel()), "Please analyze the image above."]


@server.tool
def test_reconnection(ctx: Context):
    """Hangs up before it answers."""
    ctx.close_stream()
    return "The client came back."


@server.completion
def complete(argument):
    return [word for word in ("paris", "park", "party") if word.startswith(argument["value"])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    server.run("http", port=parser.parse_args().port)
