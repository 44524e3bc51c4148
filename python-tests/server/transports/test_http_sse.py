"""The HTTP+SSE transport of 2024, on both sides."""

import contextlib
import threading
from urllib.parse import urljoin

import pytest

from ferrule import Auth, Client, ClientError, Context, Server
from support import LATEST, PATIENCE, ROOT, eventually, http_process, initialize, node, older, post, text_of
from support.auth import bearer
from support.client import Mock


@contextlib.contextmanager
def stream(url, headers=None):
    """An open stream, and where to post."""
    with contextlib.closing(post(url, headers=headers, method="GET")) as reply:
        assert reply.response.readline() == b"event: endpoint\n"
        yield reply, urljoin(url, reply.response.readline().decode().removeprefix("data:").strip())


def test_our_client_is_asked_hears_progress_and_follows_changes(server):
    @server.tool
    def greet(ctx: Context) -> str:
        ctx.report_progress(1)
        return f"Hello, {ctx.elicit('Name?', str).data}."

    progress = []
    with server.start_http(port=0, sse=True) as http:
        with Client(http.url, mode="sse", on_elicit=lambda _: {"value": "Ada"}) as client:
            assert client.protocol_version == "2025-11-25"
            result = client.call_tool("greet", on_progress=lambda done, *_: progress.append(done))
            assert (result.text, progress) == ("Hello, Ada.", [1])
            with client.listen(tools=True) as changes:
                server.remove_tool("greet")
                assert next(iter(changes)).kind == "tools"
        with Client(http.url) as client:
            assert client.protocol_version == LATEST


def test_hanging_up_cancels_the_calls_and_ends_the_session(server):
    began, cancelled = threading.Event(), threading.Event()

    @server.tool
    def wait(ctx: Context):
        began.set()
        eventually(lambda: ctx.cancelled)
        cancelled.set()

    with server.start_http(port=0, sse=True) as http:
        with stream(http.url) as (events, address):
            assert post(address, initialize("2024-11-05")).status == 202
            assert events.event()["result"]["protocolVersion"] == "2024-11-05"
            assert post(address, b"{").status == 400
            post(address, older("tools/call", name="wait"))
            assert began.wait(PATIENCE)
        assert cancelled.wait(PATIENCE)
        assert post(address, older("ping")).status == 404


def test_a_stream_needs_a_token_and_is_its_openers_alone():
    server = Server("desk", auth=Auth(tokens={"a" * 32: "ada", "b" * 32: "bob"}), limits={"max_sessions": 1})

    @server.tool
    def whoami(ctx: Context):
        return ctx.principal.subject

    ada, bob = bearer("a" * 32), bearer("b" * 32)
    with server.start_http(port=0, sse=True) as http:
        assert post(http.url, method="GET").status == 401
        assert post(http.url, headers=ada | {"origin": "https://other.example"}, method="GET").status == 403
        with stream(http.url, ada) as (events, address):
            assert [post(address, initialize(), headers).status for headers in ({}, bob, ada)] == [401, 404, 202]
            post(address, older("tools/call", name="whoami"), ada)
            assert "serverInfo" in events.event()["result"]
            assert text_of(events.event()) == "ada"
            assert post(http.url, headers=ada, method="GET").status == 503


def test_it_is_served_only_when_asked_for(server):
    with server.start_http(port=0) as http:
        assert post(http.url, method="GET").status == 405
    with pytest.raises(ValueError, match="legacy_compat"):
        Server("strict", legacy_compat=False).start_http(port=0, sse=True)


@pytest.mark.parametrize("mode", ["auto", "legacy", "sse"])
def test_our_client_uses_the_reference_server(mode):
    with (
        http_process(node(), ROOT / "python-tests/node/everything.js") as url,
        Client(url, mode=mode, on_sample=lambda _: "Sampled!") as client,
    ):
        assert client.call_tool("echo", {"message": "hi"}).text == "Echo: hi"
        assert client.read_resource(client.list_resources()[0]["uri"]).text
        eventually(lambda: "trigger-sampling-request" in [tool["name"] for tool in client.list_tools()])
        assert "Sampled!" in client.call_tool("trigger-sampling-request", {"prompt": "?"}).text


def test_the_client_posts_to_no_other_origin():
    with Mock({}) as other:
        event = f"event: endpoint\ndata: {other.url}\n\n".encode()
        script = {"GET": lambda exchange: exchange.send(200, event, "text/event-stream")}
        with Mock(script) as own, pytest.raises(ClientError, match="not at its own address"):
            Client(own.url, mode="sse", token="t").__enter__()
        assert other.seen == []


def test_a_wrong_path_is_still_reported_as_that(server):
    with server.start_http(port=0) as http, pytest.raises(ClientError, match="the MCP endpoint is /mcp"):
        Client(http.url + "x").__enter__()
