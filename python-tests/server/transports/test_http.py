"""The Streamable HTTP transport, over real sockets."""

import asyncio
import base64
import contextlib
import json
import random
import signal
import socket
import sys
import threading

import pytest

from ferrule import Context, InputRequired, ListRoots, Server, ToolError
from support import (
    CAPABILITIES,
    PATIENCE,
    QUICKSTART,
    VERSION,
    begin,
    call,
    encoded,
    eventually,
    initialize,
    notification,
    older,
    open_session,
    post,
    process,
    request,
    script,
    text_of,
)

ADD = call("add", {"a": 2, "b": 3})


@pytest.fixture
def url(server):
    @server.tool
    def counting(ctx: Context):
        ctx.report_progress(1)
        return "counted"

    with server.start_http(port=0, origin_allow=["https://App.example/"], host_allow="mcp.example") as http:
        yield http.url


def test_one_endpoint_on_loopback(url):
    assert url.startswith("http://127.0.0.1:") and url.endswith("/mcp")
    for address in (url, url + "/"):
        reply = post(address, ADD)
        assert (reply.status, reply.headers["content-type"], text_of(reply.json())) == (200, "application/json", "5")
    assert post(url + "/more", ADD).status == 404
    assert [post(url, method=method).status for method in ("GET", "DELETE", "PUT")] == [405] * 3


def test_a_notification_gets_202_and_no_body(url):
    reply = post(url, notification("notifications/initialized"))
    assert (reply.status, reply.body()) == (202, b"")


def test_the_reply_becomes_a_stream_when_something_comes_first(url):
    assert post(url, call("counting")).headers["content-type"] == "application/json"
    reply = post(url, call("counting", meta={"progressToken": 1}))
    assert (reply.headers["content-type"], reply.headers["x-accel-buffering"]) == ("text/event-stream", "no")
    assert reply.event()["method"] == "notifications/progress"
    assert text_of(reply.event()) == "counted"
    assert reply.event() is None
    assert all(name == name.lower() for name in reply.headers)


def test_a_quiet_stream_carries_keep_alives():
    with Server("desk", limits={"keep_alive": 0.01}).start_http(port=0) as http:
        reply = post(http.url, request("subscriptions/listen", 1, notifications={}))
        assert reply.event()["method"] == "notifications/subscriptions/acknowledged"
        assert [reply.response.readline() for _ in range(5)] == [b"\n", b":\n"] * 2 + [b"\n"]
    assert reply.event()["id"] == 1


def test_leaving_a_quiet_call_that_became_a_stream_cancels_it():
    server, started, cancelled = Server("desk", limits={"keep_alive": 0.01}), threading.Event(), threading.Event()

    @server.tool
    async def hang():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with server.start_http(port=0) as http:
        reply = post(http.url, call("hang"))
        assert reply.response.readline() == b":\n" and started.wait(PATIENCE)
        reply.close()
        assert cancelled.wait(PATIENCE)


def test_no_unicode_line_break_splits_a_message(server):
    @server.tool
    def echo(text: str, ctx: Context) -> str:
        ctx.report_progress(1, message=text)
        return text

    seeded = random.Random(1)
    with server.start_http(port=0) as http:
        for length in range(1, 40):
            text = "".join(seeded.choices('\x85\u2028\u2029\u2027\u202a\xa8\u2005\u4e28a\\"\n', k=length))
            body = post(http.url, call("echo", {"text": text}, meta={"progressToken": 1})).body().decode()
            progress, response = [json.loads(line[5:]) for line in body.splitlines() if line.startswith("data:")]
            assert progress["params"]["message"] == text_of(response) == text


def wrapped(text):
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


@pytest.mark.parametrize(
    ("name", "sent", "body"),
    [
        ("mcp-protocol-version", "2025-11-25", "2026-07-28"),
        ("mcp-protocol-version", None, "2026-07-28"),
        ("mcp-method", "TOOLS/CALL", "tools/call"),
        ("mcp-method", None, "tools/call"),
        ("mcp-name", "subtract", "add"),
        ("mcp-name", None, "add"),
    ],
)
def test_standard_headers_must_match_the_body(url, name, sent, body):
    reply = post(url, ADD, {name: sent})
    response = reply.json()
    assert (reply.status, response["error"]["code"], response["id"]) == (400, -32020, ADD["id"])
    assert all(text in response["error"]["message"] for text in (name, sent or "missing", body))


def test_a_name_may_come_in_base64(server, url):
    server.register_resource(lambda: "read", "notes://café")
    reply = post(url, request("resources/read", uri="notes://café"), {"mcp-name": wrapped("notes://café")})
    assert reply.json()["result"]["contents"][0]["text"] == "read"


@pytest.mark.parametrize(
    ("arguments", "headers", "status"),
    [
        ({"text": "eu"}, {"Text": "eu"}, 200),
        ({"text": " é\n"}, {"Text": wrapped(" é\n")}, 200),
        ({"text": ""}, {"Text": ""}, 200),
        ({"text": "=?BASE64?ZXU=?="}, {"Text": "=?BASE64?ZXU=?="}, 200),
        ({"text": None}, {"Unknown": "\xff"}, 200),
        ({"number": 42}, {"Number": "42.0"}, 200),
        ({"number": 42.0}, {"Number": "42"}, 200),
        ({"flag": False}, {"Flag": "false"}, 200),
        ({"nested": {"zone": "a"}}, {"Zone": "a"}, 200),
        ({"text": "eu"}, {}, 400),
        ({"text": "eu"}, {"Text": "EU"}, 400),
        ({"text": "42"}, {"Text": "42.0"}, 400),
        ({"text": "é"}, {"Text": "é"}, 400),
        ({"text": "eu"}, {"Text": "=?base64?ZXU?="}, 400),
        ({"text": "eu"}, {"Text": "=?base64?ZX U=?="}, 400),
        ({"text": "eu"}, {"Text": "=?base64?ZXV=?="}, 400),
        ({"text": None}, {"Text": "eu"}, 400),
        ({}, {"Text": "eu"}, 400),
        ({"number": 42}, {"Number": "42.5"}, 400),
        ({"number": 2**53}, {"Number": str(2**53 + 1)}, 400),
        ({"flag": True}, {"Flag": "True"}, 400),
        ({"nested": {"zone": "a"}}, {"Zone": "b"}, 400),
        ({"nested": '{"zone": "a"}'}, {}, 400),
    ],
)
def test_marked_arguments_must_match_their_headers(server, url, arguments, headers, status):
    def marked(kind, name):
        return {"type": kind, "x-mcp-header": name}

    properties = {
        "text": marked("string", "Text"),
        "number": marked("integer", "Number"),
        "flag": marked("boolean", "Flag"),
        "nested": {"type": "object", "properties": {"zone": marked("string", "Zone")}},
    }
    server.register_tool(lambda: "ran", name="routed", input_schema={"type": "object", "properties": properties})
    reply = post(url, call("routed", arguments), {f"Mcp-Param-{name}": value for name, value in headers.items()})
    response = reply.json()
    assert reply.status == status
    assert text_of(response) == "ran" if status == 200 else response["error"]["code"] == -32020


@pytest.mark.parametrize(
    ("message", "status", "code"),
    [
        (request("acme/none"), 404, -32601),
        (call("where"), 400, -32021),
        (request("tools/list", meta={VERSION: "1999-01-01"}), 400, -32022),
        (b"{", 400, -32700),
        (b"", 400, -32700),
        ({"id": 1}, 400, -32600),
        (older("tools/list", _meta={CAPABILITIES: {}}), 400, -32602),
        (call("nothing"), 200, -32602),
        (request("prompts/get", name="failing"), 200, -32603),
    ],
)
def test_statuses(server, url, message, status, code):
    @server.prompt
    def failing():
        raise ToolError("No.")

    server.register_tool(lambda: InputRequired({"roots": ListRoots()}), name="where")
    reply = post(url, message)
    assert (reply.status, reply.json()["error"]["code"]) == (status, code)


@pytest.mark.parametrize(
    ("accept", "plain", "with_progress"),
    [
        ("*/*", "application/json", "text/event-stream"),
        (None, "application/json", "text/event-stream"),
        ("Application/JSON; charset=utf-8", "application/json", "application/json"),
        ("*/*, text/event-stream;q=0", "application/json", "application/json"),
        ("text/event-stream", "text/event-stream", "text/event-stream"),
        ("text/*", "text/event-stream", "text/event-stream"),
    ],
)
def test_the_reply_has_a_form_that_the_client_takes(url, accept, plain, with_progress):
    for meta, expected in (({}, plain), ({"progressToken": 1}, with_progress)):
        reply = post(url, call("counting", meta=meta), {"accept": accept})
        assert (reply.status, reply.headers["content-type"]) == (200, expected)
        assert b"counted" in reply.body()


def test_types_that_cannot_be_served(url):
    assert post(url, ADD, {"accept": "text/html"}).status == 406
    assert post(url, ADD, {"content-type": "text/plain"}).status == 415
    assert post(url, ADD, {"content-type": "application/json; charset=UTF-8"}).status == 200


@pytest.mark.parametrize(
    ("header", "value", "allowed"),
    [
        ("origin", "http://localhost:3000", True),
        ("origin", "http://[::1]", True),
        ("origin", "https://app.example", True),
        ("origin", "http://app.example", False),
        ("origin", "https://app.example.other.example", False),
        ("origin", "http://localhost.other.example", False),
        ("origin", "null", False),
        ("host", "LOCALHOST:1", True),
        ("host", "mcp.example:8443", True),
        ("host", "other.example", False),
        ("host", "127.0.0.1.other.example", False),
    ],
)
def test_foreign_origins_and_hosts_are_refused(url, header, value, allowed):
    reply = post(url, ADD, {header: value})
    assert reply.status == (200 if allowed else 403)
    assert allowed or f"{header}_allow" in reply.json()["error"]["message"]


def test_a_foreign_origin_is_refused_on_any_address(server):
    with server.start_http(host="0.0.0.0", port=0, allow_unauthenticated=True) as http:
        assert post(http.url, ADD, {"host": "lab.example"}).status == 200
        assert post(http.url, ADD, {"host": "lab.example", "origin": "http://lab.example"}).status == 403


def test_an_allowed_origin_gets_cors(url):
    origin = {"origin": "https://app.example"}
    asked = {"access-control-request-method": "POST", "access-control-request-headers": "mcp-name, mcp-param-zone"}
    preflight = post(url, headers=origin | asked, method="OPTIONS")
    assert preflight.status == 204
    assert preflight.headers["access-control-allow-headers"] == "mcp-name, mcp-param-zone"
    assert "POST" in preflight.headers["access-control-allow-methods"]
    for headers in (preflight.headers, post(url, ADD, origin).headers):
        assert headers["access-control-allow-origin"] == "https://app.example"
        assert "mcp-session-id" in headers["access-control-expose-headers"]
    refused = post(url, headers={"origin": "https://other.example"} | asked, method="OPTIONS")
    assert refused.status == 403 and "access-control-allow-origin" not in refused.headers


@pytest.mark.parametrize("meta", [{}, {"progressToken": 1}], ids=["json", "stream"])
def test_a_disconnect_cancels(server, url, meta):
    started, cancelled = threading.Event(), threading.Event()

    @server.tool
    async def endless(ctx: Context):
        await ctx.report_progress(1)
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    connection = begin(url, call("endless", meta=meta))
    assert started.wait(PATIENCE)
    connection.close()
    assert cancelled.wait(PATIENCE)


def test_a_disconnect_does_not_cancel_an_older_request(server, url):
    started, release, seen = threading.Event(), threading.Event(), []
    finished = threading.Event()

    @server.tool
    def slow(ctx: Context):
        started.set()
        release.wait(PATIENCE)
        seen.append(ctx.cancelled)
        finished.set()

    connection = begin(url, older("tools/call", name="slow"), open_session(url))
    assert started.wait(PATIENCE)
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.sock.recv(1) == b""
    release.set()
    assert finished.wait(PATIENCE) and seen == [False]


def test_a_handler_sees_the_request(server, url):
    @server.tool
    def who(ctx: Context):
        return [
            ctx.headers["x-team"],
            ctx.request_id,
            ctx.meta,
            ctx.client_info,
            ctx.client_capabilities,
            ctx.principal,
        ]

    meta = {"acme/trace": 1, "io.modelcontextprotocol/clientInfo": {"name": "c", "version": "1"}}
    reply = post(url, call("who", id="r", meta=meta, capabilities={"roots": {}}), {"X-Team": "blue"})
    expected = ["blue", "r", {"acme/trace": 1}, {"name": "c", "version": "1"}, {"roots": {}}, None]
    assert json.loads(text_of(reply.json())) == expected


def raw(http, rest):
    """Sends the start of a head and the rest in one write. The answer is empty if the server has hung up."""
    head = b"POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n"
    with socket.create_connection(("127.0.0.1", http.port), PATIENCE) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(head + rest)
            return b"".join(iter(lambda: connection.recv(65536), b"")).decode()
        return ""


@pytest.mark.parametrize(("limit", "rest"), [("header_timeout", b""), ("body_timeout", b"content-length: 10\r\n\r\n{")])
def test_each_time_limit_is_named_and_the_server_carries_on(limit, rest):
    body = encoded(initialize())
    ordinary = b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
    with Server("desk", limits={limit: 0.3}).start_http(port=0) as http:
        # If `header_timeout` passes before the first byte, the connection is closed as idle.
        answer = eventually(lambda: raw(http, rest))
        assert answer.startswith("HTTP/1.1 408") and f"({limit})" in answer
        assert '"result"' in eventually(lambda: raw(http, ordinary))


def test_each_size_limit_is_named_and_the_server_carries_on():
    with Server("desk", limits={"max_message_bytes": 1000, "max_depth": 8}).start_http(port=0) as http:
        chunked = b"transfer-encoding: chunked\r\n\r\n" + (b"200\r\n" + b" " * 512 + b"\r\n") * 2 + b"0\r\n\r\n"
        answer = raw(http, chunked)
        assert answer.startswith("HTTP/1.1 413") and "(max_message_bytes)" in answer
        long = post(http.url, b" " * 5_000_000)
        assert (long.status, "max_message_bytes" in long.json()["error"]["message"]) == (413, True)
        deep = post(http.url, request("tools/list", 4, padding=[[[[[[["[[["]]]]]]])).json()
        assert (deep["id"], "max_depth" in deep["error"]["message"]) == (4, True)
        assert "result" in post(http.url, request("tools/list", padding=[[[[[["[[["]]]]]])).json()


@pytest.mark.parametrize(("depth", "served"), [(128, True), (129, False)])
def test_the_default_depth_is_128(server, depth, served):
    server.register_tool(lambda value: value, name="echo")
    nested = b"[" * (depth - 3) + b"]" * (depth - 3)
    response = json.loads(server.handle(encoded(call("echo", {"value": "?"})).replace(b'"?"', nested)))
    assert text_of(response) == nested.decode() if served else "max_depth" in response["error"]["message"]


def test_calls_and_subscriptions_past_their_limits_are_refused():
    server = Server("desk", limits={"max_calls_in_flight": 1, "max_subscriptions": 1, "max_watched_resources": 1})
    started, release = threading.Event(), threading.Event()
    server.register_tool(lambda: started.set() or release.wait(PATIENCE), name="slow")
    server.register_resource(lambda: "", "a://1")
    with server.start_http(port=0) as http:

        def refusal(message):
            return post(http.url, message).json()["error"]["message"]

        first = begin(http.url, call("slow"))
        assert started.wait(PATIENCE)
        assert "max_calls_in_flight" in refusal(call("slow"))
        release.set()
        assert first.getresponse().status == 200
        assert text_of(post(http.url, call("slow")).json()) == "true"

        watching = {"resourceSubscriptions": ["a://1", "a://2"]}
        assert "max_watched_resources" in refusal(request("subscriptions/listen", notifications=watching))
        listening = post(http.url, request("subscriptions/listen", notifications={}))
        assert "max_subscriptions" in refusal(request("subscriptions/listen", notifications={}))
        listening.close()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_blocking_run_with_a_stream_open(number):
    with process(sys.executable, QUICKSTART, "--port", "0") as child:
        url = child.stderr.readline().split()[-1].decode()
        stream = post(url, request("subscriptions/listen", 1, notifications={}))
        assert stream.event()["method"] == "notifications/subscriptions/acknowledged"
        child.send_signal(number)
        assert stream.event()["id"] == 1
        assert (child.wait(PATIENCE), child.stderr.read()) == (0, b"")


PATIENT = """
import asyncio
from ferrule import Context, Server

server = Server("desk", limits={"shutdown_grace": 3600})

@server.tool
async def nap(ctx: Context):
    await ctx.report_progress(1)
    await asyncio.sleep(1.5)
    return "rested"

server.run("http", port=0)
"""


def test_sigterm_gives_calls_the_configured_grace(tmp_path):
    with process(*script(tmp_path, PATIENT)) as child:
        stream = post(child.stderr.readline().split()[-1].decode(), call("nap", meta={"progressToken": 1}))
        assert stream.event()["method"] == "notifications/progress"
        child.terminate()
        assert (text_of(stream.event()), child.wait(PATIENCE)) == ("rested", 0)
