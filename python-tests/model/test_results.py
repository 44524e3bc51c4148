"""What a handler returns or raises, and what the client then gets."""

import base64
import builtins
import dataclasses
import datetime
import enum
import functools
import importlib
import json
import re
from typing import Annotated, Any, Literal, TypedDict

import anyio
import pytest
from pydantic import BaseModel, Field, PlainSerializer

from ferrule import (
    Audio,
    EmbeddedResource,
    Image,
    McpError,
    Message,
    PromptResult,
    ResourceLink,
    ResourceResult,
    Server,
    Text,
    ToolError,
    ToolResult,
)
from ferrule.types import CallToolResult, TextContent
from support import call, request, text_of


class Colour(str, enum.Enum):
    RED = "red"


class Model(BaseModel):
    size: float | None = None
    kind: str = Field("plain", serialization_alias="Kind")


@dataclasses.dataclass
class Point:
    x: int
    when: datetime.date


class Row(TypedDict):
    id: int


class Name(str):
    pass


def result_of(server, value, annotation=None, **options):
    def tool():
        return value

    if annotation is not None:
        tool.__annotations__["return"] = annotation
    server.register_tool(tool, **options)
    return server.handle(call("tool"))["result"]


DAY = datetime.date(2026, 1, 2)


@pytest.mark.parametrize("annotated", [False, True])
@pytest.mark.parametrize(
    ("value", "annotation", "data", "wrapped"),
    [
        (5, int, 5, True),
        (10**30 + 1, int, 10**30 + 1, True),
        (0.1, float, 0.1, True),
        (False, bool, False, True),
        (["a", "b"], list[str], ["a", "b"], True),
        ([], list[int], [], True),
        ((1, "a"), tuple[int, str], [1, "a"], True),
        (DAY, datetime.date, "2026-01-02", True),
        (Colour.RED, Colour, "red", True),
        ([Point(1, DAY)], list[Point], [{"x": 1, "when": "2026-01-02"}], True),
        ({"content": [], "isError": True}, dict, {"content": [], "isError": True}, False),
        ({1: "a"}, dict[int, str], {"1": "a"}, False),
        ({"id": 1}, Row, {"id": 1}, False),
        (Point(1, DAY), Point, {"x": 1, "when": "2026-01-02"}, False),
        (Model(), Model, {"size": None, "Kind": "plain"}, False),
        (Model(), Model | Point, {"size": None, "Kind": "plain"}, False),
    ],
)
def test_data(server, value, annotation, data, wrapped, annotated):
    result = result_of(server, value, annotation if annotated else None)
    assert result["isError"] is False
    assert [json.loads(block["text"]) for block in result["content"]] == [data]
    assert result["structuredContent"] == ({"result": data} if wrapped else data)
    assert ("outputSchema" in server.find_tool("tool")) == annotated


@pytest.mark.parametrize(
    ("value", "annotation", "texts"),
    [
        ("héllo\n", str, ["héllo\n"]),
        ("", str, [""]),
        (Name("x"), None, ["x"]),
        ("a", Literal["a", "b"], ["a"]),
        (None, type(None), []),
        (None, str | None, []),
    ],
)
def test_text_and_nothing(server, value, annotation, texts):
    result = result_of(server, value, annotation)
    assert result["content"] == [{"type": "text", "text": text} for text in texts]
    assert "structuredContent" not in result
    assert "outputSchema" not in server.find_tool("tool")


@pytest.mark.parametrize(("value", "annotation"), [(None, int | None), ("many", int | str), (None, Point | None)])
def test_a_union_of_kinds_always_fits_its_schema(server, value, annotation):
    result = result_of(server, value, annotation)
    assert (result["isError"], result["structuredContent"]) == (False, {"result": value})


def test_blocks(server, tmp_path):
    (tmp_path / "a.JPG").write_bytes(b"jpeg")
    blocks = [
        "text",
        Text("noted", annotations={"priority": 1}),
        Image(b"png"),
        Image(tmp_path / "a.JPG"),
        Audio(data=b"mp3", format="mp3"),
        ResourceLink("notes://a", "a", mime_type="text/plain"),
        EmbeddedResource("notes://b", b"\xff"),
    ]
    result = result_of(server, blocks, list[str | Image])
    assert result["content"] == [
        {"type": "text", "text": "text"},
        {"type": "text", "text": "noted", "annotations": {"priority": 1}},
        {"type": "image", "data": "cG5n", "mimeType": "image/png"},
        {"type": "image", "data": "anBlZw==", "mimeType": "image/jpeg"},
        {"type": "audio", "data": "bXAz", "mimeType": "audio/mpeg"},
        {"type": "resource_link", "uri": "notes://a", "name": "a", "mimeType": "text/plain"},
        {"type": "resource", "resource": {"uri": "notes://b", "blob": "/w=="}},
    ]
    assert "structuredContent" not in result
    assert server.call_tool("tool").content == [Text("text"), *blocks[1:]]


def test_structured_content_alone_gains_a_text_block(server):
    given = ToolResult(structured_content={"a": 1})
    result = result_of(server, given, ToolResult)
    assert (result["content"], result["structuredContent"]) == ([{"type": "text", "text": '{"a":1}'}], {"a": 1})
    assert given == ToolResult(structured_content={"a": 1})


def cycle():
    items = []
    items += [items, items]
    return items


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        ("five", int),
        (None, int),
        ({"id": "x"}, Row),
        (Image(b""), Row),
        (float("nan"), None),
        ({"deep": [float("inf")]}, None),
        (Model(size=float("nan")), Model),
        ({"a": float("nan")}, dict[str, Any]),
        (cycle(), None),
        (object(), None),
        (ToolResult([{"type": "image"}]), None),
    ],
)
def test_a_result_that_would_break_its_schema_or_json_is_an_error(server, value, annotation):
    result = result_of(server, value, annotation)
    assert result["isError"] is True
    assert "structuredContent" not in result


def test_a_hand_written_output_schema_is_enforced(server):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    assert result_of(server, {"n": 0}, output_schema=schema)["isError"] is True


def failing(server, error):
    def fail():
        raise error

    server.register_tool(fail)
    server.register_prompt(fail)
    server.register_resource(fail, "notes://fail")
    tool = server.handle(call("fail"))
    assert tool["result"]["isError"] is True
    others = [
        server.handle(request("prompts/get", name="fail")),
        server.handle(request("resources/read", uri="notes://fail")),
    ]
    assert [response["error"]["code"] for response in others] == [-32603, -32603]
    return [text_of(tool), *[response["error"]["message"] for response in others]]


def test_a_deliberate_error_shows_its_text(server):
    assert failing(server, ToolError("No such queue.")) == ["No such queue."] * 3


def test_an_unexpected_error_shows_a_reference_to_the_log(server, caplog):
    texts = failing(server, KeyError("password"))
    for text, record in zip(texts, caplog.records, strict=True):
        assert "password" not in text
        assert re.search(r"reference \w+", text)[0] in record.getMessage()
        assert record.exc_info[1].args == ("password",)


def test_masking_can_be_turned_off():
    assert all(
        "KeyError: 'password'" in text for text in failing(Server("open", mask_errors=False), KeyError("password"))
    )


@pytest.mark.parametrize(
    ("value", "entry"),
    [
        ("text", {"mimeType": "text/plain", "text": "text"}),
        (b"\xff", {"mimeType": "application/octet-stream", "blob": "/w=="}),
        ({"contents": 1}, {"mimeType": "application/json", "text": '{"contents":1}'}),
        (Image(b"png"), {"mimeType": "image/png", "blob": base64.b64encode(b"png").decode()}),
        (ResourceResult([EmbeddedResource("notes://a", "whole")]), {"text": "whole"}),
    ],
)
def test_a_resource_is_one_entry(server, value, entry):
    server.register_resource(lambda: value, "notes://a")
    contents = server.handle(request("resources/read", uri="notes://a"))["result"]["contents"]
    assert contents == [{"uri": "notes://a", **entry}]


@pytest.mark.parametrize(
    "whole", [ToolResult, lambda text, **rest: CallToolResult(content=[TextContent(text=text)], **rest)]
)
def test_a_tools_result_from_a_resource_or_a_prompt_keeps_its_meaning(server, whole):
    for name, is_error in [("good", False), ("bad", True)]:
        give = functools.partial(lambda is_error: whole("Said.", is_error=is_error), is_error=is_error)
        server.register_resource(give, f"notes://{name}", name=name)
        server.register_prompt(give, name=name)
    assert server.read_resource("notes://good").text == server.get_prompt("good").text == "Said."
    for ask in (lambda: server.read_resource("notes://bad"), lambda: server.get_prompt("bad")):
        with pytest.raises(McpError, match="Said"):
            ask()


def test_an_iterator_of_blocks_is_those_blocks(server):
    result = result_of(server, (TextContent(text=text) for text in "ab"))
    assert [block["text"] for block in result["content"]] == ["a", "b"]


def test_a_resource_that_returns_none_is_not_found(server):
    server.register_resource(lambda id: None, "notes://{id}")
    with pytest.raises(McpError) as raised:
        server.read_resource("notes://7")
    assert (raised.value.code, raised.value.data) == (-32602, {"uri": "notes://7"})


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("Hi", [("user", "Hi")]),
        (["Hi", Message("Yes?", "assistant")], [("user", "Hi"), ("assistant", "Yes?")]),
        ([{"role": "assistant", "content": "Yes?"}], [("assistant", "Yes?")]),
        ({"messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}]}, [("user", "Hi")]),
        (PromptResult(["Hi"]), [("user", "Hi")]),
    ],
)
def test_a_prompt_is_messages(server, value, said):
    server.register_prompt(lambda: value, name="greet", description="Greets.")
    assert server.get_prompt("greet").messages == [Message(Text(text), role) for role, text in said]
    assert server.get_prompt("greet").description == "Greets."


def test_a_message_may_be_a_model_or_hold_several_blocks(server):
    class Said(BaseModel):
        role: str
        content: str

    value = [Said(role="assistant", content="Hi"), {"role": "user", "content": [Text("a"), Image(b"x")]}]
    server.register_prompt(lambda: value, name="greet")
    expected = [Message(Text("Hi"), "assistant"), Message(Text("a")), Message(Image(b"x"))]
    assert server.get_prompt("greet").messages == expected


def test_a_result_is_serialised_as_its_annotation_says(server):
    year = Annotated[datetime.date, PlainSerializer(lambda day: day.year, return_type=int)]
    assert result_of(server, DAY, year)["structuredContent"] == {"result": 2026}


def grouped(*errors):
    """As a task group raises them. anyio brings the backport to Python 3.10."""
    group = getattr(builtins, "ExceptionGroup", None) or importlib.import_module("exceptiongroup").ExceptionGroup
    return group("unhandled errors in a TaskGroup", errors)


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (grouped(ToolError("No.")), "No."),
        (grouped(grouped(grouped(ToolError("No.")))), "No."),
        (grouped(ToolError("No."), grouped(ToolError("Never."))), "No.\nNever."),
    ],
)
def test_a_group_of_deliberate_errors_shows_their_text(server, error, text):
    assert failing(server, error) == [text] * 3


def test_a_protocol_error_alone_in_a_group_is_that_error(server):
    @server.tool
    async def fan_out():
        async def refuse():
            raise McpError(-32005, "No.", {"why": 1})

        async with anyio.create_task_group() as group:
            group.start_soon(refuse)

    assert server.handle(call("fan_out"))["error"] == {"code": -32005, "message": "No.", "data": {"why": 1}}


def test_a_group_with_an_unexpected_error_is_masked_and_logged_whole(server, caplog):
    error = grouped(ToolError("No."), KeyError("password"))
    assert all("reference" in text and "password" not in text for text in failing(server, error))
    assert [record.exc_info[1] for record in caplog.records] == [error] * 3


def test_base64_loses_its_line_ends_and_other_data_is_an_error(server):
    def block(data):
        return {"type": "image", "mimeType": "image/png", "data": data}

    server.register_tool(lambda data: ToolResult([block(data)]), name="show")
    server.register_prompt(lambda data: [{"content": block(data)}], name="show")
    server.register_resource(lambda data: ResourceResult([{"uri": "a://b", "blob": data}]), "show://{data}")

    assert server.call_tool("show", {"data": "AP\r\n8=\n"}).content[0].data == b"\0\xff"
    assert '"AP8="' in server.handle(json.dumps(call("show", {"data": "AP\r\n8=\n"})))
    assert server.call_tool("show", {"data": "\x89PNG"}).is_error
    assert server.get_prompt("show", {"data": "AP8="}).messages[0].content.data == b"\0\xff"
    assert server.read_resource("show://AP8%3D").contents[0].data == b"\0\xff"
    for ask in (lambda: server.get_prompt("show", {"data": "é"}), lambda: server.read_resource("show://%C3%A9")):
        with pytest.raises(McpError, match="internal error"):
            ask()
