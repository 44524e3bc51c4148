"""Revision 2026-07-28, message by message."""

import asyncio
import json
import threading

import pytest

from ferrule import Context, InputRequired, ListRoots, McpError, Server, ToolResult
from support import (
    CAPABILITIES,
    LATEST,
    LOG_LEVEL,
    OLDER,
    PATIENCE,
    SERVER_INFO,
    SUBSCRIPTION,
    VERSION,
    call,
    initialize,
    notification,
    older,
    piped,
    request,
    text_of,
)

LISTS = ["tools/list", "prompts/list", "resources/list", "resources/templates/list"]


def furnish(server):
    server.register_resource(lambda: "text", "notes://today")
    server.register_prompt(lambda: "Hello", name="greet")
    return server


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"_meta": {}},
        {"_meta": 3},
        {"_meta": {VERSION: LATEST}},
        {"_meta": {CAPABILITIES: {}}},
        {"_meta": {VERSION: 2026, CAPABILITIES: {}}},
        {"_meta": {VERSION: LATEST, CAPABILITIES: []}},
        {"_meta": {VERSION: LATEST, CAPABILITIES: {}, LOG_LEVEL: "loud"}},
    ],
)
def test_a_request_needs_its_envelope(server, params):
    response = server.handle(older("tools/list", 7, **params))
    assert (response["id"], response["error"]["code"]) == (7, -32602)


def test_an_unknown_version_is_told_the_known_ones(server):
    error = server.handle(request("tools/list", meta={VERSION: "2031-01-01"}))["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": [LATEST, *reversed(OLDER)], "requested": "2031-01-01"}


def test_an_older_version_in_the_envelope_is_not_offered_back(server):
    assert server.handle(request("tools/list", meta={VERSION: OLDER[-1]}))["error"]["data"]["supported"] == [LATEST]


def test_a_missing_capability_is_named(server):
    server.register_tool(lambda: InputRequired({"roots": ListRoots()}), name="where")
    error = server.handle(call("where"))["error"]
    assert (error["code"], error["data"]) == (-32021, {"requiredCapabilities": {"roots": {}}})


def test_every_result_is_stamped(server):
    server.register_method(lambda: {"open": 3}, "acme/stats")
    furnish(server)
    for message in [
        *map(request, [*LISTS, "server/discover", "acme/stats"]),
        call("add", {"a": 1, "b": 2}),
        request("resources/read", uri="notes://today"),
        request("prompts/get", name="greet"),
    ]:
        result = server.handle(message)["result"]
        assert result["resultType"] == "complete"
        assert result["_meta"] == {SERVER_INFO: {"name": "desk", "version": "1.0"}}


def test_a_handler_adds_to_meta_but_cannot_replace_the_server(server):
    meta = {"acme/trace": 1, SERVER_INFO: {"name": "other"}}
    server.register_tool(lambda: ToolResult("x", meta=meta, is_error=1), name="tagged")
    result = server.handle(call("tagged"))["result"]
    assert result["_meta"] == {"acme/trace": 1, SERVER_INFO: {"name": "desk", "version": "1.0"}}
    assert result["isError"] is True
    assert meta == {"acme/trace": 1, SERVER_INFO: {"name": "other"}}


def test_errors_and_notifications_are_not_stamped(server):
    @server.tool
    def slow(ctx: Context):
        ctx.report_progress(1, 2, "half")
        raise McpError(4711, "No.", {"why": "because"})

    with piped(server) as pipe:
        progress = pipe.ask(call("slow", id=1, meta={"progressToken": "p"}))
        assert progress["params"] == {"progressToken": "p", "progress": 1, "total": 2, "message": "half"}
        error = {"code": 4711, "message": "No.", "data": {"why": "because"}}
        assert pipe.receive() == {"jsonrpc": "2.0", "id": 1, "error": error}


@pytest.mark.parametrize(
    ("settings", "hints"), [({}, (0, "private")), ({"cache_ttl": 1.5, "cache_scope": "public"}, (1500, "public"))]
)
def test_cache_hints(settings, hints):
    server = furnish(Server("desk", **settings))
    for message in [*map(request, [*LISTS, "server/discover"]), request("resources/read", uri="notes://today")]:
        result = server.handle(message)["result"]
        assert (result["ttlMs"], result["cacheScope"]) == hints
    assert "ttlMs" not in server.handle(request("prompts/get", name="greet"))["result"]


def test_a_resource_can_have_its_own_cache_hints(server):
    server.register_resource(lambda: "x", "notes://old", cache_ttl=60, cache_scope="public")
    result = server.handle(request("resources/read", uri="notes://old"))["result"]
    assert (result["ttlMs"], result["cacheScope"]) == (60_000, "public")


def test_capabilities_follow_the_registries(server):
    def capabilities():
        return set(server.handle(request("server/discover"))["result"]["capabilities"])

    assert capabilities() == {"tools", "logging"}
    for method in [*LISTS[1:], "resources/read", "prompts/get", "completion/complete"]:
        assert server.handle(request(method, uri="a://b", name="c"))["error"]["code"] == -32601
    furnish(server).register_completion(lambda: ["a"])
    assert capabilities() == {"tools", "logging", "resources", "prompts", "completions"}
    assert server.remove_prompt("greet")
    assert "prompts" in capabilities()


def test_a_list_is_one_page_in_the_order_of_registration(server):
    names = [f"tool{n}" for n in range(300, 0, -1)]
    for name in names:
        server.register_tool(lambda: None, name=name)
    result = server.handle(request("tools/list"))["result"]
    assert [tool["name"] for tool in result["tools"]] == ["add", *names]
    assert "nextCursor" not in result


def test_paging_survives_a_change_to_the_list():
    server = Server("desk", page_size=2)
    for name in "abcde":
        server.register_tool(lambda: None, name=name)
    pages, cursor = [], {}
    while cursor is not None:
        result = server.handle(request("tools/list", **cursor))["result"]
        pages.append("".join(tool["name"] for tool in result["tools"]))
        server.remove_tool("a")
        cursor = {"cursor": result["nextCursor"]} if "nextCursor" in result else None
    assert pages == ["ab", "cd", "e"]
    assert server.handle(request("tools/list", cursor="made up"))["error"]["code"] == -32602


@pytest.mark.parametrize("method", ["initialize", "ping", "logging/setLevel", "resources/subscribe", "acme/none"])
def test_removed_and_unknown_methods(server, method):
    assert furnish(server).handle(request(method))["error"]["code"] == -32601


def test_a_strict_server_names_its_version_to_an_older_client():
    error = Server("strict", legacy_compat=False).handle(initialize())["error"]
    assert error["code"] == -32601
    assert LATEST in error["message"]


def test_unknown_targets(server):
    furnish(server)
    assert server.handle(call("nothing"))["error"]["code"] == -32602
    assert server.handle(request("prompts/get", name="nothing"))["error"]["code"] == -32602
    error = server.handle(request("resources/read", uri="notes://never"))["error"]
    assert (error["code"], error["data"]) == (-32602, {"uri": "notes://never"})


@pytest.mark.parametrize("params", [r'{"\ud800": 1}', r'"\ud800"', "1e999"])
def test_params_that_cannot_be_decoded_are_refused_under_their_id(server, params):
    response = json.loads(server.handle(f'{{"jsonrpc": "2.0", "method": "ping", "params": {params}, "id": 9}}'))
    assert (response["id"], response["error"]["code"]) == (9, -32602)


@pytest.mark.parametrize("wrong", [[1, 2], "{}", 5, False])
def test_params_and_arguments_must_be_objects(server, wrong):
    for message in [request("tools/call", 9, name="add", arguments=wrong), older("tools/call", 9) | {"params": wrong}]:
        response = server.handle(message)
        assert (response["id"], response["error"]["code"]) == (9, -32602)


@pytest.mark.parametrize("arguments", [{}, {"arguments": None}])
def test_absent_arguments_are_empty(server, arguments):
    server.register_tool(lambda: "ran", name="bare")
    assert text_of(server.handle(request("tools/call", name="bare", **arguments))) == "ran"


def test_a_missing_prompt_argument_is_named_before_the_prompt_runs(server):
    ran = []
    server.register_prompt(lambda topic: ran.append(topic), name="essay")
    error = server.handle(request("prompts/get", name="essay"))["error"]
    assert (error["code"], ran) == (-32602, [])
    assert "topic: missing" in error["message"]


@pytest.mark.parametrize(
    ("text", "code", "id"),
    [
        (b"{", -32700, None),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping"} x', -32700, None),
        (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', -32700, None),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":NaN}}', -32700, None),
        (b"3", -32600, None),
        (b"[]", -32600, None),
        (b'[{"jsonrpc":"2.0","id":1,"method":"ping"}]', -32600, None),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600, None),
        (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', -32600, None),
        (b'{"jsonrpc":"2.0","id":true,"method":"ping"}', -32600, None),
        (b'{"id":4,"method":"ping"}', -32600, 4),
        (b'{"jsonrpc":"1.0","id":4,"method":"ping"}', -32600, 4),
        (b'{"jsonrpc":"2.0","id":4,"method":5}', -32600, 4),
        (b'{"jsonrpc":"2.0","id":4}', -32600, 4),
    ],
)
def test_bad_messages(server, text, code, id):
    response = json.loads(server.handle(text))
    assert response.pop("error")["code"] == code
    assert response == {"jsonrpc": "2.0"} | ({} if id is None else {"id": id})


@pytest.mark.parametrize("id", [0, -1, 2**53 + 1, 10**30, "", "0", 'é"\n'])
def test_ids_come_back_exactly(server, id):
    answered = server.handle(request("tools/list", id))["id"]
    assert (answered, type(answered)) == (id, type(id))


@pytest.mark.parametrize(
    "message",
    [
        {"jsonrpc": "2.0", "id": 1, "result": {}},
        {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Bad"}},
        {"jsonrpc": "2.0", "error": "garbled"},
        notification("notifications/unknown"),
        notification("notifications/cancelled", requestId=[]),
    ],
)
def test_responses_and_notifications_are_never_answered(server, message):
    assert server.handle(message) is None


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_cancelled_request_hears_nothing_more(server, kind):
    told, release = threading.Event(), threading.Event()

    def sync(ctx: Context):
        ctx.report_progress(1)
        release.wait(PATIENCE)
        ctx.report_progress(2)
        if ctx.cancelled:
            told.set()
        return "late"

    async def in_async(ctx: Context):
        await ctx.report_progress(1)
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await ctx.report_progress(2)
            told.set()
        return "late"

    server.register_tool(sync if kind == "sync" else in_async, name="slow")
    with piped(server) as pipe:
        assert pipe.ask(call("slow", id="x", meta={"progressToken": 1}))["params"]["progress"] == 1
        pipe.send(notification("notifications/cancelled", requestId="x"))
        assert pipe.ask(request("tools/list", 2))["id"] == 2
        release.set()
        assert told.wait(PATIENCE)
        pipe.close()
        assert pipe.receive() is None


def test_an_id_that_is_in_use_is_refused(server):
    release = threading.Event()
    server.register_tool(lambda: release.wait(PATIENCE), name="slow")
    with piped(server) as pipe:
        pipe.send(call("slow", id=1))
        assert pipe.ask(call("add", {"a": 1, "b": 1}, id=1))["error"]["code"] == -32600
        release.set()
        assert text_of(pipe.receive()) == "true"


def test_progress_only_rises_and_needs_a_token(server):
    @server.tool
    def wavering(ctx: Context):
        for value in (1, 1, 0.5, float("nan"), 2.5):
            ctx.report_progress(value)

    with piped(server) as pipe:
        assert "result" in pipe.ask(call("wavering"))
        pipe.send(call("wavering", meta={"progressToken": 0}))
        assert [pipe.receive()["params"]["progress"] for _ in range(2)] == [1, 2.5]
        assert "result" in pipe.receive()


def test_logs_are_sent_only_from_the_level_that_the_request_names(server, caplog):
    @server.tool
    async def chatty(ctx: Context):
        await ctx.debug("fine print")
        await ctx.log("warning", {"disk": 0.9}, logger_name="space")

    with piped(server) as pipe:
        assert "result" in pipe.ask(call("chatty"))
        logged = pipe.ask(call("chatty", meta={LOG_LEVEL: "info"}))
        assert logged["params"] == {"level": "warning", "logger": "space", "data": {"disk": 0.9}}
        assert "result" in pipe.receive()
    assert "{'disk': 0.9}" in caplog.text


def test_a_subscription_hears_what_it_asked_for(server):
    wanted = {"toolsListChanged": True, "resourceSubscriptions": ["notes://today"]}
    with piped(furnish(server)) as pipe:
        acknowledged = pipe.ask(request("subscriptions/listen", "s", notifications=wanted))
        assert acknowledged["method"] == "notifications/subscriptions/acknowledged"
        assert acknowledged["params"] == {"notifications": wanted, "_meta": {SUBSCRIPTION: "s"}}
        server.notify_resource_updated("notes://other")
        server.notify_resource_updated("notes://today")
        server.remove_tool("add")
        tagged = {"_meta": {SUBSCRIPTION: "s"}}
        assert pipe.receive() == notification("notifications/resources/updated", uri="notes://today", **tagged)
        assert pipe.receive() == notification("notifications/tools/list_changed", **tagged)
        pipe.close()
        ended = pipe.receive()
        assert (ended["id"], ended["result"]["_meta"][SUBSCRIPTION]) == ("s", "s")


def test_a_cancelled_subscription_is_silent(server):
    with piped(server) as pipe:
        pipe.ask(request("subscriptions/listen", 1, notifications={"toolsListChanged": True}))
        pipe.send(notification("notifications/cancelled", requestId=1))
        pipe.ask(request("tools/list"))
        server.remove_tool("add")
        pipe.close()
        assert pipe.receive() is None


def test_a_method_of_ones_own(server):
    @server.method("acme/stats")
    def stats(queue: str, limit: int = 3):
        return {"queue": queue, "limit": limit, "_meta": {"acme/took": 1}}

    result = server.handle(request("acme/stats", queue="inbox", limit="5"))["result"]
    assert (result["queue"], result["limit"], result["_meta"]["acme/took"]) == ("inbox", 5, 1)
    assert server.handle(request("acme/stats"))["error"]["code"] == -32602
    with pytest.raises(ValueError, match="belongs to MCP"):
        server.register_method(stats, "tools/list")


def test_completion(server):
    server.register_prompt(lambda city: city, name="visit")
    server.register_completion(lambda ref, argument, context: [f"{argument['value']}{n}" for n in range(150)])

    def complete(name):
        ref, argument = {"type": "ref/prompt", "name": name}, {"name": "city", "value": "O"}
        return server.handle(request("completion/complete", ref=ref, argument=argument))

    expected = {"values": [f"O{n}" for n in range(100)], "total": 150, "hasMore": True}
    assert complete("visit")["result"]["completion"] == expected
    assert complete("nothing")["error"]["code"] == -32602


@pytest.mark.parametrize("name", ["$serde_json::private::RawValue", r"\u0024serde_json::private::RawValue"])
@pytest.mark.parametrize("place", ['{"value":{"NAME":"7"}}', '{"value":{"a":[{"b":1,"NAME":"7"}]}}', '{"NAME":"{}"}'])
def test_a_name_that_would_be_read_as_other_json_is_refused(server, name, place):
    @server.tool(input_schema={"type": "object", "properties": {"value": {"type": "object"}}})
    def keep(value):
        return value

    message = json.dumps(call("keep", {"value": None})).replace('{"value": null}', place.replace("NAME", name))
    error = json.loads(server.handle(message))["error"]
    assert error["code"] == -32600 and "$serde_json::private::" in error["message"]
    harmless = {"$ref": "$serde_json::private::RawValue", "$a_long_name_that_is_not_reserved": 1}
    assert server.call_tool("keep", {"value": harmless}).structured_content == harmless
