"""Revisions 2024-11-05 to 2025-11-25, beside 2026-07-28."""

import asyncio
import json
import threading

import pytest

from ferrule import Audio, Context, ResourceLink, Server
from support import (
    LATEST,
    OLDER,
    PATIENCE,
    call,
    initialize,
    notification,
    older,
    open_session,
    piped,
    post,
    request,
    text_of,
)

ADD = {"name": "add", "arguments": {"a": 2, "b": 3}}


@pytest.fixture
def url(server):
    with server.start_http(port=0) as http:
        yield http.url


def test_both_eras_share_one_pipe(server):
    with piped(server) as pipe:
        assert pipe.ask(older("ping"))["result"] == {}
        assert LATEST in pipe.ask(request("server/discover"))["result"]["supportedVersions"]
        assert pipe.ask(initialize())["result"]["serverInfo"] == {"name": "desk", "version": "1.0"}
        pipe.send(notification("notifications/initialized"))
        assert pipe.ask(older("tools/list"))["result"].keys() == {"tools"}
        assert pipe.ask(request("tools/list"))["result"]["resultType"] == "complete"


def test_both_eras_share_one_endpoint(url):
    assert post(url, request("server/discover")).status == 200
    session = open_session(url)
    assert post(url, older("tools/list"), session).json()["result"].keys() == {"tools"}
    reply = post(url, request("tools/list"), {"mcp-session-id": "stale"})
    assert reply.json()["result"]["resultType"] == "complete"
    assert "mcp-session-id" not in reply.headers


@pytest.mark.parametrize(
    ("asked", "answered"), [*zip(OLDER, OLDER, strict=True), (LATEST, OLDER[-1]), ("0.1", OLDER[-1])]
)
def test_initialize_echoes_a_version_that_it_knows(server, asked, answered):
    result = server.handle(initialize(asked))["result"]
    assert result["protocolVersion"] == answered
    assert result.keys() == {"protocolVersion", "capabilities", "serverInfo"}


@pytest.mark.parametrize(
    ("version", "tool_fields", "types"),
    [
        ("2024-11-05", set(), ["text", "text"]),
        ("2025-03-26", {"annotations"}, ["audio", "text"]),
        ("2025-06-18", {"annotations", "title", "_meta", "outputSchema"}, ["audio", "resource_link"]),
        ("2025-11-25", {"annotations", "title", "_meta", "outputSchema", "icons"}, ["audio", "resource_link"]),
    ],
)
def test_results_have_the_revisions_shape(server, version, tool_fields, types):
    blocks = [Audio(b"wav"), ResourceLink("notes://a", "a")]
    extras = {"title": "T", "icons": [{"src": "data:,"}], "meta": {"a": 1}, "annotations": {"readOnlyHint": True}}
    server.register_tool(lambda: {"n": 1}, name="full", output_schema={"type": "object"}, **extras)
    server.register_tool(lambda: blocks, name="media")
    server.register_prompt(lambda: blocks, name="media")
    server.register_resource(lambda: "text", "notes://a")
    server.handle(initialize(version))

    def result(method, **params):
        return server.handle(older(method, **params))["result"]

    assert result("tools/list")["tools"][1].keys() == {"name", "inputSchema", *tool_fields}
    structured = {"structuredContent"} if "outputSchema" in tool_fields else set()
    assert result("tools/call", **ADD).keys() == {"content", "isError", *structured}
    content = result("tools/call", name="media")["content"]
    assert [block["type"] for block in content] == types
    assert "notes://a" in json.dumps(content[1])
    assert [message["content"]["type"] for message in result("prompts/get", name="media")["messages"]] == types
    assert result("resources/read", uri="notes://a").keys() == {"contents"}
    error = server.handle(older("resources/read", uri="notes://b"))["error"]
    assert (error["code"], error["data"]) == (-32002, {"uri": "notes://b"})


@pytest.mark.parametrize("version", OLDER)
def test_only_one_revision_takes_batches(url, version):
    batch = [older("ping", 1), notification("notifications/initialized"), older("tools/call", 2, **ADD), 7]
    response = post(url, batch, open_session(url, version)).json()
    if version == "2025-03-26":
        by_id = {reply.get("id"): reply for reply in response}
        assert (len(response), by_id[1]["result"], text_of(by_id[2]), by_id[None]["error"]["code"]) == (
            3,
            {},
            "5",
            -32600,
        )
        assert post(url, batch[1:2], open_session(url, version)).status == 202
    else:
        assert response["error"]["code"] == -32600


def test_a_session_from_start_to_end(server, url):
    server.register_resource(lambda: "text", "notes://a")
    session = open_session(url)
    stream = post(url, headers=session, method="GET")
    assert (stream.status, stream.headers["content-type"]) == (200, "text/event-stream")
    assert post(url, older("resources/subscribe", uri="notes://a"), session).json()["result"] == {}
    server.notify_resource_updated("notes://b")
    server.notify_resource_updated("notes://a")
    assert stream.event() == notification("notifications/resources/updated", uri="notes://a")
    assert post(url, older("resources/unsubscribe", uri="notes://a"), session).json()["result"] == {}
    server.notify_resource_updated("notes://a")
    server.remove_resource("notes://a")
    assert stream.event() == notification("notifications/resources/list_changed")
    assert post(url, older("resources/list"), session).json()["result"] == {"resources": []}

    unknown = post(url, older("acme/none"), session)
    assert (unknown.status, unknown.json()["error"]["code"]) == (200, -32601)
    assert post(url, older("ping"), session | {"mcp-protocol-version": "1999-01-01"}).status == 400
    assert post(url, older("ping"), {"mcp-session-id": session["mcp-session-id"]}).status == 200

    assert post(url, headers=session, method="DELETE").status == 200
    assert stream.event() is None
    assert [post(url, older("ping"), session, method).status for method in ("POST", "GET", "DELETE")] == [404] * 3


def test_a_strict_server_has_no_sessions():
    with Server("strict", legacy_compat=False).start_http(port=0) as http:
        reply = post(http.url, initialize())
        assert (reply.status, "mcp-session-id" in reply.headers) == (400, False)
        assert post(http.url, headers={"mcp-session-id": "x"}, method="GET").status == 405


def test_the_call_of_a_session_that_has_gone_quiet_is_cancelled_and_the_session_goes_on():
    server, cancelled = Server("desk", limits={"session_timeout": 0.5}), threading.Event()

    @server.tool
    async def forever(ctx: Context):
        try:
            await ctx.report_progress(1)
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with server.start_http(port=0) as http:
        session = open_session(http.url)
        working = post(http.url, older("tools/call", name="forever", _meta={"progressToken": 1}), session)
        working.close()
        assert cancelled.wait(PATIENCE)
        assert post(http.url, older("ping"), session).status == 200


def test_at_the_cap_only_sessions_in_use_keep_another_out():
    with Server("desk", limits={"max_sessions": 2}).start_http(port=0) as http:
        sessions = [open_session(http.url) for _ in range(3)]
        assert [post(http.url, older("ping"), session).status for session in sessions * 2] == [200] * 6
        streams = [post(http.url, headers=session, method="GET") for session in sessions]
        assert [stream.status for stream in streams] == [200, 200, 503]
        assert "max_sessions" in streams[2].json()["error"]["message"]


def test_a_long_self_description_is_cut_down_to_what_matters(server):
    @server.tool
    def who(ctx: Context):
        return [ctx.client_info, ctx.client_capabilities]

    opening = initialize(capabilities={"sampling": {"tools": {}}, "experimental": {"x": "y" * 5000}})
    opening["params"]["clientInfo"]["description"] = "z" * 5000
    server.handle(opening)
    kept = json.loads(text_of(server.handle(older("tools/call", name="who"))))
    assert kept == [{"name": "test", "version": "1"}, {"sampling": {"tools": {}}}]


def test_log_levels_and_list_changes_on_a_pipe(server):
    @server.tool
    def chatty(ctx: Context):
        ctx.info("routine")
        ctx.error("serious")

    with piped(server) as pipe:
        pipe.ask(initialize())
        assert pipe.ask(older("logging/setLevel", level="loud"))["error"]["code"] == -32602
        assert pipe.ask(older("logging/setLevel", level="warning"))["result"] == {}
        assert pipe.ask(older("tools/call", name="chatty"))["params"]["data"] == "serious"
        assert "result" in pipe.receive()
        assert "result" in pipe.ask(call("chatty"))
        server.remove_tool("add")
        assert pipe.receive() == notification("notifications/tools/list_changed")


def test_a_session_cancels_only_its_own_requests(server, url):
    release = threading.Event()

    @server.tool
    def slow(ctx: Context):
        ctx.report_progress(1)
        release.wait(PATIENCE)
        return "finished"

    sessions = [open_session(url) for _ in range(2)]
    replies = [post(url, older("tools/call", 1, name="slow", _meta={"progressToken": 1}), s) for s in sessions]
    assert post(url, notification("notifications/cancelled", requestId=1), sessions[0]).status == 202
    release.set()
    assert [reply.event()["method"] for reply in replies] == ["notifications/progress"] * 2
    assert replies[0].event() is None
    assert text_of(replies[1].event()) == "finished"
