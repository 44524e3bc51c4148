"""What the core adds to a question, and what it keeps from a client that cannot take it."""

import gzip

import pytest

from ferrule import Client, Context, Image, Sampled, Server
from support import EVERYTHING, LATEST, OLDER, initialize, older, piped, post, request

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
