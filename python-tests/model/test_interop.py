"""Handlers that were written with the classes of `mcp`, fastmcp and FastAPI, or with `ferrule.types`."""

import importlib
import subprocess
import sys
from typing import Annotated

import fastapi
import fastmcp
import fastmcp.dependencies
import fastmcp.exceptions
import fastmcp.prompts
import fastmcp.resources
import fastmcp.tools
import fastmcp.utilities.types
import mcp.server.mcpserver
import mcp.types
import pytest
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.server.mcpserver import exceptions
from mcp.server.mcpserver.prompts.base import AssistantMessage
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, create_model
from test_declared_fields import returning
from test_results import failing, grouped
from typing_extensions import TypeAliasType

import ferrule
from ferrule import Context, McpError, ToolError, ToolResult
from support import EVERYTHING, PATIENCE, call, request

TEXT = {"type": "text", "text": "hi"}
IMAGE = {"type": "image", "data": "cG5n", "mimeType": "image/png"}
CONTENTS = {"uri": "notes://a", "mimeType": "text/plain", "text": "hi"}


@pytest.fixture(params=["mcp", "ferrule"])
def types(request):
    return importlib.import_module(f"{request.param}.types")


def own_members(response):
    return {name: value for name, value in response["result"].items() if name not in ("_meta", "resultType")}


def tool_result(server, value, annotation=None):
    server.register_tool(returning(value, annotation or type(value)))
    assert "outputSchema" not in server.find_tool("give")
    response = server.handle(call("give"))
    server.remove_tool("give")
    return own_members(response)


def read(server, value, **options):
    server.register_resource(returning(value, type(value)), "notes://a", **options)
    response = server.handle(request("resources/read", uri="notes://a"))
    server.remove_resource("notes://a")
    return response["result"]


def prompted(server, value):
    server.register_prompt(returning(value, type(value)))
    response = server.handle(request("prompts/get", name="give"))
    server.remove_prompt("give")
    return own_members(response)


def test_every_block_alone_and_in_a_list(server, types):
    noted = types.Annotations(priority=1, last_modified="2026-01-02T00:00:00Z")
    blocks = [
        types.TextContent(type="text", text="hi", annotations=noted, _meta={"k": None}),
        types.ImageContent(data="cG5n", mime_type="image/png"),
        types.AudioContent(data="d2F2", mimeType="audio/wav"),
        types.ResourceLink(uri="notes://a", name="a"),
        types.EmbeddedResource(resource=types.TextResourceContents(**CONTENTS)),
    ]
    wire = [
        TEXT | {"annotations": {"priority": 1, "lastModified": "2026-01-02T00:00:00Z"}, "_meta": {"k": None}},
        IMAGE,
        {"type": "audio", "data": "d2F2", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "notes://a", "name": "a"},
        {"type": "resource", "resource": CONTENTS},
    ]
    assert [tool_result(server, block) for block in blocks] == [{"content": [one], "isError": False} for one in wire]
    listed = tool_result(server, [*blocks, "hi"], list[types.ContentBlock | str])
    assert listed == {"content": [*wire, TEXT], "isError": False}
    assert tool_result(server, ToolResult(blocks))["content"] == wire
    assert prompted(server, blocks)["messages"] == [{"role": "user", "content": one} for one in wire]


class Found(BaseModel):
    id: int | None


def test_a_whole_tool_result(server, types):
    failed = types.CallToolResult(content=[types.TextContent(text="hi")], is_error=True)
    assert tool_result(server, failed) == {"content": [TEXT], "isError": True}
    found = types.CallToolResult(content=[], structuredContent=Found(id=None), _meta={"k": 1})
    server.register_tool(returning(found, Annotated[types.CallToolResult, Found]))
    assert server.find_tool("give")["outputSchema"]["required"] == ["id"]
    result = server.call_tool("give")
    assert (result.structured_content, result.meta["k"], result.is_error) == ({"id": None}, 1, False)


def test_an_error_result_from_an_async_tool_that_otherwise_returns_data(server, types):
    @server.tool
    async def find() -> Found:
        return types.CallToolResult(content=[types.TextContent(text="hi")], isError=True)

    assert own_members(server.handle(call("find"))) == {"content": [TEXT], "isError": True}


def test_the_spellings_of_the_first_sdk(server):
    """Both versions cannot be installed at once, so these have the names and the fields of 1.x."""
    image = create_model("ImageContent", __module__="mcp.types", type=(str, "image"), data=str, mimeType=str)
    result = create_model("CallToolResult", __module__="mcp.types", content=list, isError=bool)
    value = result(content=[image(data="cG5n", mimeType="image/png")], isError=True)
    assert tool_result(server, value) == {"content": [IMAGE], "isError": True}


def test_a_class_of_the_same_name_elsewhere_is_data(server):
    class TextContent(BaseModel):
        text: str

    server.register_tool(returning(TextContent(text="hi"), TextContent))
    assert server.call_tool("give").structured_content == {"text": "hi"}


def test_the_helpers_for_media(server):
    theirs = fastmcp.utilities.types
    for package in (theirs, mcp.server.mcpserver):
        assert tool_result(server, package.Image(data=b"png"))["content"] == [IMAGE]
        assert tool_result(server, [package.Audio(data=b"wav")], list[package.Audio])["content"][0]["data"] == "d2F2"
        assert prompted(server, package.Image(data=b"png"))["messages"] == [{"role": "user", "content": IMAGE}]
        assert read(server, package.Image(data=b"png"))["contents"][0]["blob"] == "cG5n"
    [block] = tool_result(server, theirs.File(data=b"pdf", format="pdf"))["content"]
    assert (block["resource"]["blob"], block["resource"]["mimeType"]) == ("cGRm", "application/pdf")


def test_the_results_of_fastmcp(server):
    result = fastmcp.tools.ToolResult("hi", structured_content={"id": None}, is_error=True)
    assert tool_result(server, result) == {"content": [TEXT], "structuredContent": {"id": None}, "isError": True}
    prompt = fastmcp.prompts.PromptResult([fastmcp.prompts.Message("hi", "assistant")], description="Greets.")
    assert prompted(server, prompt) == {"messages": [{"role": "assistant", "content": TEXT}], "description": "Greets."}
    contents = [fastmcp.resources.ResourceContent("hi"), fastmcp.resources.ResourceContent(b"png", "image/png")]
    wire = [CONTENTS, {"uri": "notes://a", "mimeType": "image/png", "blob": "cG5n"}]
    assert read(server, contents)["contents"] == wire
    assert read(server, fastmcp.resources.ResourceResult(contents))["contents"] == wire


def test_resources(server, types):
    contents = types.TextResourceContents(**CONTENTS)
    whole = types.ReadResourceResult(contents=[contents])
    for value in (contents, [contents], whole, types.TextContent(text="hi"), ReadResourceContents("hi", "text/plain")):
        assert read(server, value)["contents"] == [CONTENTS]
    assert read(server, whole, cache_ttl=5)["ttlMs"] == 5000
    assert read(server, types.ReadResourceResult(contents=[contents], ttl_ms=7), cache_ttl=5)["ttlMs"] == 7
    assert tool_result(server, contents)["content"] == [{"type": "resource", "resource": CONTENTS}]


def test_prompts(server, types):
    message = types.PromptMessage(role="assistant", content=types.TextContent(text="hi"))
    wire = {"messages": [{"role": "assistant", "content": TEXT}]}
    for value in (message, [message], AssistantMessage("hi"), [fastmcp.prompts.Message("hi", "assistant")]):
        assert prompted(server, value) == wire
    whole = types.GetPromptResult(messages=[message], description="Greets.")
    assert prompted(server, whole) == wire | {"description": "Greets."}


@pytest.mark.parametrize("is_whole", [False, True])
def test_completions(server, types, is_whole):
    server.register_prompt(lambda tone: tone, name="greet")

    @server.completion
    def complete(ref: types.ResourceTemplateReference | types.PromptReference, argument: types.CompletionArgument):
        completion = types.Completion(values=[ref.name + argument.value], has_more=True)
        return types.CompleteResult(completion=completion) if is_whole else completion

    ref, argument = {"type": "ref/prompt", "name": "greet"}, {"name": "tone", "value": "s"}
    response = server.handle(request("completion/complete", ref=ref, argument=argument))
    assert own_members(response) == {"completion": {"values": ["greets"], "hasMore": True}}


def test_a_request_for_input(server):
    @server.tool
    def roots(ctx: Context) -> Found | mcp.types.InputRequiredResult:
        if ctx.request_state is None:
            return mcp.types.InputRequiredResult(input_requests={"r": mcp.types.ListRootsRequest()}, request_state="7")
        return Found(id=ctx.request_state)

    asked = server.handle(call("roots", capabilities=EVERYTHING))["result"]
    assert asked["inputRequests"]["r"]["method"] == "roots/list"
    again = call("roots", requestState=asked["requestState"], inputResponses={"r": {"roots": []}})
    assert server.handle(again)["result"]["structuredContent"] == {"id": 7}


def test_in_definitions_and_inside_data(server, types):
    class Thread(BaseModel):
        posts: list[types.TextContent]

    @server.tool(annotations=types.ToolAnnotations(readOnlyHint=True), icons=[types.Icon(src="https://a.test/i.png")])
    def echo(post: types.TextContent) -> Thread:
        return Thread(posts=[post])

    server.register_tool(lambda: {"first": types.TextContent(text="hi")}, name="first")
    listed = server.find_tool("echo")
    assert (listed["annotations"], listed["icons"]) == ({"readOnlyHint": True}, [{"src": "https://a.test/i.png"}])
    assert server.call_tool("echo", {"post": TEXT}).structured_content["posts"][0]["text"] == "hi"
    assert server.call_tool("first").structured_content["first"]["text"] == "hi"


@pytest.mark.parametrize(
    "kind",
    [
        exceptions.ToolError,
        exceptions.ResourceError,
        fastmcp.exceptions.ToolError,
        fastmcp.exceptions.ResourceError,
        fastmcp.exceptions.PromptError,
        type("Mine", (fastmcp.exceptions.ToolError,), {}),
        lambda text: grouped(exceptions.ToolError(text)),
    ],
)
def test_their_deliberate_errors_show_their_text(server, kind):
    assert failing(server, kind("No.")) == ["No."] * 3


def test_their_report_of_a_crash_is_masked(server):
    assert not any("password" in text for text in failing(server, exceptions.UnexpectedToolError("password")))


def raising(error):
    def fail():
        raise error

    return fail


def test_protocol_errors(server, types):
    wire = {"code": types.INVALID_PARAMS, "message": "No.", "data": {"why": 1}}
    for error in (MCPError(**wire), McpError(types.ErrorData(**wire)), McpError(error=types.ErrorData(**wire))):
        server.register_tool(raising(error))
        assert server.handle(call("fail"))["error"] == wire
        assert error.error.code == -32602
        server.remove_tool("fail")


def test_their_resource_that_is_not_found(server):
    server.register_resource(raising(exceptions.ResourceNotFoundError("No.")), "notes://a")
    error = server.handle(request("resources/read", uri="notes://a"))["error"]
    assert (error["code"], error["data"]) == (-32602, {"uri": "notes://a"})


@pytest.mark.parametrize("error", [fastmcp.exceptions.ToolError("No."), grouped(ToolError("No."))])
def test_middleware_catches_them_as_ours(server, error):
    @server.middleware
    async def soften(call, next):
        try:
            return await next()
        except ToolError as caught:
            return f"Sorry. {caught}"

    server.register_tool(raising(error))
    assert server.call_tool("fail").text == "Sorry. No."


def nobody():
    return "nobody"


def taking(annotation, *default):
    def whoami(user):
        return user

    whoami.__annotations__["user"], whoami.__defaults__ = annotation, default
    return whoami


def assert_refused(server, function, advice):
    for register in (
        server.register_tool,
        lambda function: server.register_tool(function, input_schema={"type": "object"}),
        server.register_prompt,
        lambda function: server.register_resource(function, "users://{user}"),
        lambda function: server.register_method(function, "acme/whoami"),
        lambda function: server.register_tool(taking(str, ferrule.Depends(function))),
    ):
        with pytest.raises(TypeError, match=f"whoami.*'user'.*{advice}"):
            register(function)


@pytest.mark.parametrize(
    ("marker", "advice"),
    [
        (fastapi.Depends(nobody), "ferrule.Depends"),
        (fastapi.Security(nobody), "ferrule.Depends"),
        (fastapi.Header(), "ctx.headers"),
        (fastapi.Cookie(), "ctx.headers"),
        (fastmcp.dependencies.Depends(nobody), "ferrule.Depends"),
        (fastmcp.dependencies.Shared(nobody), "ferrule.Depends"),
        (fastmcp.dependencies.Progress(), "ferrule.Depends"),
        (fastmcp.dependencies.CurrentContext(), "ferrule.Context"),
        (fastmcp.dependencies.CurrentHeaders(), "ctx.headers"),
        (fastmcp.dependencies.CurrentAccessToken(), "ctx.principal"),
        (fastmcp.dependencies.TokenClaim("sub"), "ctx.principal"),
        (mcp.server.mcpserver.Resolve(nobody), "ferrule.Depends"),
    ],
)
def test_another_frameworks_dependency_is_refused(server, marker, advice):
    marked = Annotated[str, marker]
    assert_refused(server, taking(str, marker), advice)
    for annotation in (marked, marked | None, TypeAliasType("User", marked)):
        assert_refused(server, taking(annotation), advice)


@pytest.mark.parametrize(
    "theirs", [fastmcp.Context, mcp.server.mcpserver.Context, mcp.server.mcpserver.Context[dict, None], fastapi.Request]
)
def test_another_frameworks_context_is_refused(server, theirs):
    assert_refused(server, taking(theirs), "ferrule.Context")
    assert_refused(server, taking(theirs | None, None), "ferrule.Context")


def test_what_fastapi_takes_from_the_client_is_an_argument(server):
    server.register_tool(taking(str, fastapi.Query("nobody")))
    assert server.call_tool("whoami", {"user": "ann"}).text == "ann"


def test_our_types_have_the_fields_of_theirs():
    from ferrule import types

    ours = {name: cls for name, cls in vars(types).items() if getattr(cls, "__module__", None) == types.__name__}
    for name in (name for name in ours if not name.startswith("_")):
        fields = getattr(mcp.types, name).model_fields
        names = {spelling for field, info in fields.items() for spelling in (field, info.alias or field)}
        assert ours[name]._fields.keys() == names - {"result_type", "resultType", "execution"}, name


def test_a_field_answers_to_both_spellings_and_mistakes_are_named():
    from ferrule.types import CallToolResult, ImageContent

    result = CallToolResult(content=[], isError=False)
    result.isError = True
    assert result.isError and result == CallToolResult(content=[], is_error=True)
    with pytest.raises(ValueError, match="no field 'error'"):
        CallToolResult(content=[], error=True)
    with pytest.raises(ValueError, match="needs mime_type="):
        ImageContent(data="")
    with pytest.raises(ValueError, match="is 'image'"):
        ImageContent(type="audio", data="", mime_type="audio/wav")


PORTED = """
import sys
from ferrule import Depends, Server
from ferrule.types import CallToolResult, TextContent, ToolAnnotations

server = Server("desk")

@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def greet(name: str = Depends(lambda: "Ann")) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=name)])

assert server.call_tool("greet").text == "Ann"
print(*sys.modules)
"""


def test_a_port_imports_nothing_heavy():
    modules = subprocess.check_output([sys.executable, "-c", PORTED], text=True, timeout=PATIENCE).split()
    assert not {"pydantic", "pydantic_core", "asyncio", "mcp", "fastmcp", "fastapi"} & set(modules)
