"""What the core adds to a question, and what it keeps from a client that cannot take it."""

import gzip
from typing import Literal

import pytest

from ferrule import Client, Context, Elicit, Image, InputRequired, McpError, Sampled, Server
from support import EVERYTHING, LATEST, OLDER, call, initialize, older, piped, post, request, text_of

ERAS = [LATEST, OLDER[-1]]
USE = {"type": "tool_use", "id": "1", "name": "clock", "input": {}}


def first_question(server, tool, version=OLDER[-1], capabilities=EVERYTHING):
    """What an older client hears first when it calls a tool."""
    with piped(server) as pipe:
        pipe.ask(initialize(version, capabilities))
        heard = pipe.ask(older("tools/call", name=tool))
        if "method" in heard:
            pipe.ask({"jsonrpc": "2.0", "id": heard["id"], "error": {"code": -1, "message": "no"}})
        return heard


@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize("way", ["waits", "returns", "task"])
@pytest.mark.parametrize(
    ("schema", "shown", "picked", "meant"),
    [
        (Literal[1, 2], ["1", "2"], "2", 2),
        (list[Literal[1, 2]], ["1", "2"], ["2", "1"], [2, 1]),
        ([0.5, "all"], ["0.5", "all"], "0.5", 0.5),
    ],
)
def test_choices_that_are_not_strings_are_shown_as_text_and_mapped_back(
    server, mode, way, schema, shown, picked, meant
):
    question = Elicit("Which?", schema)

    @server.tool(task=way == "task")
    def pick(ctx: Context):
        if way != "returns":
            return repr(ctx.elicit("Which?", schema).data)
        if not ctx.input_responses:
            return InputRequired({"which": question}, state="kept")
        assert ctx.request_state == "kept"
        return repr(question.read(ctx.input_responses["which"]).data)

    def answer(form):
        field = form.schema["properties"]["value"]
        item = field.get("items", field)
        assert (item["type"], item["enum"]) == ("string", shown)
        return {"value": picked}

    with Client(server, mode=mode, on_elicit=answer) as client:
        assert client.call_tool("pick").text == repr(meant)


def test_choices_that_would_look_the_same_are_refused(server):
    server.register_tool(lambda: InputRequired({"which": Elicit("Which?", [1, "1"])}), name="pick")
    assert server.handle(call("pick", capabilities=EVERYTHING))["result"]["isError"]


def test_a_client_of_2025_06_18_gets_only_the_forms_that_it_has(server):
    titled = {"type": "string", "oneOf": [{"const": "s", "title": "Small"}]}
    forms = {"several": list[Literal["a", "b"]], "titled": {"type": "object", "properties": {"size": titled}}}
    for name, form in forms.items():
        server.register_tool(
            lambda form=form: InputRequired({"it": Elicit("?", form)}), name=name, input_schema={"type": "object"}
        )
    assert "takes several choices" in text_of(first_question(server, "several", "2025-06-18"))
    assert first_question(server, "several")["method"] == "elicitation/create"
    shown = first_question(server, "titled", "2025-06-18")["params"]["requestedSchema"]["properties"]["size"]
    assert shown == {"type": "string", "enum": ["s"], "enumNames": ["Small"]}


def test_a_bare_sampling_request_is_completed(server):
    messages = [{"content": ["a", "b"]}, {"role": "assistant", "content": ["c", USE]}]
    bare = {"method": "sampling/createMessage", "params": {"messages": messages}}
    server.register_tool(lambda: InputRequired({"it": bare}), name="ask")
    a, b, c = ({"type": "text", "text": text} for text in "abc")
    said = [{"role": "user", "content": a}, {"role": "user", "content": b}, {"role": "assistant", "content": [c, USE]}]
    assert first_question(server, "ask")["params"] == {"messages": said, "maxTokens": 1024}


@pytest.mark.parametrize(
    ("version", "declared", "sent"),
    [("2025-11-25", {}, None), ("2025-11-25", {"context": {}}, "thisServer"), ("2025-06-18", {}, "thisServer")],
)
def test_context_is_asked_for_only_where_that_is_allowed(server, version, declared, sent):
    @server.tool
    def ask(ctx: Context):
        ctx.sample("Hi", include_context="thisServer")

    assert first_question(server, "ask", version, {"sampling": declared})["params"].get("includeContext") == sent


@pytest.mark.parametrize(
    ("mode", "texts"), [("2025-06-18", ["a\nb"]), ("2025-11-25", ["a", "b"]), (LATEST, ["a", "b"])]
)
def test_a_sampling_answer_is_one_block_for_a_server_that_takes_no_more(server, mode, texts):
    @server.tool
    def ask(ctx: Context):
        return [block["text"] for block in ctx.sample("Hi").content]

    with Client(server, mode=mode, on_sample=lambda _: Sampled(["a", "b"])) as client:
        assert client.call_tool("ask").structured_content == {"result": texts}


def test_blocks_that_cannot_be_joined_are_refused(server):
    @server.tool
    def ask(ctx: Context):
        ctx.sample("Hi")

    answering = Client(server, mode="2025-06-18", on_sample=lambda _: ["a", Image(b"")])
    with answering as client, pytest.raises(ValueError, match="takes one block"):
        client.call_tool("ask")


@pytest.mark.parametrize("mode", [*OLDER[-2:], LATEST])
def test_the_error_that_asks_for_a_visit_goes_only_to_its_own_revision(server, mode):
    @server.tool
    def pay():
        raise McpError(-32042, "Sign in first.", {"elicitations": [{"url": "https://pay.example"}]})

    with Client(server, mode=mode) as client:
        if mode == "2025-11-25":
            with pytest.raises(McpError) as raised:
                client.call_tool("pay")
            assert raised.value.code == -32042
        else:
            result = client.call_tool("pay")
            assert (result.is_error, result.text) == (True, "Sign in first.\nhttps://pay.example")


def test_an_older_client_gets_no_logs_until_it_asks(server):
    @server.tool
    def chat(ctx: Context):
        ctx.debug("a secret")
        ctx.error("another")

    assert "result" in first_question(server, "chat")


def test_a_subscription_acknowledges_only_what_is_offered(server):
    wanted = dict.fromkeys(["toolsListChanged", "promptsListChanged", "resourcesListChanged"], True)
    with piped(server) as pipe:
        heard = pipe.ask(request("subscriptions/listen", notifications=wanted | {"resourceSubscriptions": ["a://b"]}))
    assert heard["params"]["notifications"] == {"toolsListChanged": True}


def test_a_strict_server_answers_initialize_with_400():
    with Server("strict", legacy_compat=False).start_http(port=0) as http:
        reply = post(http.url, initialize())
        assert (reply.status, reply.json()["error"]["data"]) == (400, {"supported": [LATEST]})


def test_a_compressed_body_is_refused_as_such(server):
    with server.start_http(port=0) as http:
        reply = post(http.url, gzip.compress(b"{}"), {"content-encoding": "gzip"})
        assert reply.status == 415
        assert "compressed" in reply.json()["error"]["message"]


@pytest.mark.parametrize("mode", ERAS)
def test_our_client_can_sample_with_tools(server, mode):
    clock = {"name": "clock", "inputSchema": {"type": "object"}}
    result = {"type": "tool_result", "toolUseId": "1", "content": [{"type": "text", "text": "Noon"}]}

    @server.tool
    def ask(ctx: Context):
        turn = ctx.sample("Time?", tools=[clock])
        assert (turn.content, turn.stop_reason) == ([USE], "toolUse")
        said = ["Time?", {"role": "assistant", "content": turn.content}, {"content": [result]}]
        return ctx.sample(said, tools=[clock]).text

    def model(sample):
        assert sample.options["tools"] == [clock]
        last = sample.messages[-1].content
        return f"It is {last['content'][0]['text']}." if last == result else USE

    with Client(server, mode=mode, on_sample=model, sampling_tools=True) as client:
        assert client.call_tool("ask").text == "It is Noon."
