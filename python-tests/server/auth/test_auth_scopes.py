"""What a principal may see and use, what belongs to it, and how often it may ask."""

import contextlib

import pytest

from ferrule import Auth, Context, Elicit, InputRequired, Principal, RateLimit, Server
from support import EVERYTHING, call, initialize, notification, older, open_session, piped, post, request, text_of
from support.auth import bearer, challenge, protected

TOKENS = {
    "guest": Principal("guest", ["mcp"]),
    "reader": Principal("reader", ["mcp", "read"]),
    "writer": Principal("writer", ["mcp", "read", "write"]),
    "writer-demoted": Principal("writer", ["mcp"]),
    "writer-again": Principal("writer", "mcp read write"),
    "root": Principal("root", ["admin"]),
}
IMPLIED = {"admin": ["write", "mcp"], "write": ["read", "admin:never"], "read": "mcp"}
YES = {"action": "accept", "content": {}}


def desk(auth=None, **options):
    server = Server("desk", auth=auth, cache_scope="public", cache_ttl=60, **options)
    server.register_tool(lambda: "open", name="open")
    server.register_tool(lambda id: "closed", name="close", scopes=["read", "write"])
    server.register_tool(lambda: "seen", name="see", scopes="read")
    server.register_resource(lambda: "hours", "desk://hours")
    server.register_resource(lambda: "queue", "desk://queue", scopes=["read"], cache_scope="public")
    server.register_resource(lambda id: "ticket", "ticket://{id}", scopes=["read"])
    server.register_prompt(lambda id: "triage", name="triage", scopes=["read"])
    server.register_method(lambda: {"open": 7}, "desk/stats", scopes=["read"])
    server.register_completion(lambda: ["7"])
    return server


def confirming(**options):
    server = Server("desk", auth=Auth(tokens=TOKENS), **options)

    @server.tool(scopes=["read"])
    def paused(ctx: Context) -> str:
        return f"{ctx.elicit('Sure?').action} by {ctx.principal.subject}"

    @server.tool(scopes=["read"])
    def stateful(ctx: Context):
        if ctx.request_state is None:
            return InputRequired({"answer": Elicit("Sure?")}, state=ctx.principal.subject)
        return f"accept by {ctx.request_state}"

    return server


@pytest.fixture(scope="module")
def url():
    with desk(Auth(tokens=TOKENS, required_scopes=["mcp"], implied_scopes=IMPLIED)).start_http(port=0) as http:
        yield http.url


def result(url, message, token):
    return post(url, message, bearer(token)).json()["result"]


def completing(**ref):
    return request("completion/complete", ref=ref, argument={"name": "id", "value": ""})


@pytest.mark.parametrize(
    "message",
    [
        call("see"),
        request("resources/read", uri="desk://queue"),
        request("resources/read", uri="ticket://7"),
        request("prompts/get", name="triage", arguments={"id": "7"}),
        request("desk/stats"),
        completing(type="ref/prompt", name="triage"),
        completing(type="ref/resource", uri="ticket://{id}"),
        request("subscriptions/listen", notifications={"resourceSubscriptions": ["desk://hours", "ticket://7"]}),
    ],
    ids=lambda message: message["method"],
)
def test_every_way_to_a_scoped_thing_needs_its_scope(url, message):
    refused = post(url, message, bearer("guest"))
    assert refused.status == 403
    assert challenge(refused) == {
        "error": "insufficient_scope",
        "error_description": "The token lacks a scope",
        "scope": "mcp read",
        "resource_metadata": url + "/.well-known/oauth-protected-resource",
    }
    served = post(url, message, bearer("reader"))
    assert "error" not in (served.event() if message["method"] == "subscriptions/listen" else served.json())
    served.close()


def test_a_refusal_names_all_the_scopes_and_says_nothing_of_the_arguments(url):
    message = call("close", {"wrong": 1})
    assert challenge(post(url, message, bearer("reader")))["scope"] == "mcp read write"
    response = post(url, message, bearer("reader")).json()
    assert (response["id"], response["error"]["data"]) == (message["id"], {"requiredScopes": ["read", "write"]})


@pytest.mark.parametrize("message", [older("tools/call", name="see"), older("resources/subscribe", uri="desk://queue")])
def test_an_older_client_can_step_up_within_its_session(url, message):
    session = open_session(url, headers=bearer("writer-demoted"))
    assert challenge(post(url, message, session))["error"] == "insufficient_scope"
    assert "result" in post(url, message, session | bearer("writer")).json()


def test_a_batch_is_checked_call_by_call(url):
    session = open_session(url, "2025-03-26", bearer("guest"))
    batch = [older("tools/call", 1, name="see"), older("tools/call", 2, name="open")]
    assert {reply["id"]: "result" in reply for reply in post(url, batch, session).json()} == {1: False, 2: True}


@pytest.mark.parametrize(
    ("token", "names"),
    [
        ("writer", "open close see desk://hours desk://queue ticket://{id} triage"),
        ("guest", "open desk://hours"),
        ("reader", "open see desk://hours desk://queue ticket://{id} triage"),
        ("root", "open close see desk://hours desk://queue ticket://{id} triage"),
    ],
)
def test_lists_show_what_the_caller_may_use_and_are_private(url, token, names):
    lists = {
        "tools": "tools",
        "resources": "resources",
        "resources/templates": "resourceTemplates",
        "prompts": "prompts",
    }
    results = {member: result(url, request(f"{method}/list"), token) for method, member in lists.items()}
    items = [item for member, listed in results.items() for item in listed[member]]
    assert [item["name"] for item in items] == names.split()
    assert not any("scopes" in item for item in items)
    assert {listed["cacheScope"] for listed in results.values()} == {"private"}


@pytest.mark.parametrize("uri", ["desk://hours", "desk://queue"])
def test_what_needs_a_token_is_not_public(url, uri):
    assert result(url, request("resources/read", uri=uri), "reader")["cacheScope"] == "private"


def test_pages_skip_what_is_hidden():
    with desk(Auth(tokens=TOKENS), page_size=1).start_http(port=0) as http:
        assert "nextCursor" not in result(http.url, request("tools/list"), "guest")
        cursor = result(http.url, request("tools/list"), "reader")["nextCursor"]
        last = result(http.url, request("tools/list", cursor=cursor), "reader")
        assert ([tool["name"] for tool in last["tools"]], last.get("nextCursor")) == (["see"], None)


def test_a_list_that_was_shared_is_filtered_once_it_has_scopes():
    server = protected(Auth(tokens=TOKENS))
    with server.start_http(port=0) as http:

        def counts():
            return [len(result(http.url, request("tools/list"), token)["tools"]) for token in ["reader", "guest"]]

        assert counts() == [1, 1]
        server.register_tool(lambda: None, name="see", scopes=["read"])
        assert counts() == [2, 1]
        server.remove_tool("see")
        assert counts() == [1, 1]


def test_without_auth_scopes_shut_http_out_and_leave_stdio_alone():
    with desk().start_http(port=0) as http:
        listed = post(http.url, request("tools/list")).json()["result"]
        assert (len(listed["tools"]), listed["cacheScope"]) == (1, "private")
        refused = post(http.url, call("see"))
        assert (refused.status, "no auth setting" in refused.json()["error"]["message"]) == (403, True)
    with piped(desk(Auth(tokens=TOKENS))) as pipe:
        assert text_of(pipe.ask(call("see"))) == "seen"


def test_a_scope_that_cannot_stand_in_a_header_is_refused():
    with pytest.raises(ValueError, match="a scope is ASCII"):
        Server("desk").register_tool(lambda: None, name="see", scopes=['read", error="none'])


@pytest.mark.parametrize("method", ["POST", "GET", "DELETE"])
def test_anothers_session_looks_like_none(url, method):
    session = open_session(url, headers=bearer("writer"))
    assert post(url, older("ping") if method == "POST" else None, session | bearer("reader"), method).status == 404
    assert post(url, older("ping"), session | bearer("writer-again")).json()["result"] == {}


@pytest.mark.parametrize("tool", ["paused", "stateful"])
def test_state_and_paused_calls_belong_to_their_principal(tool):
    with confirming().start_http(port=0) as http:
        state = result(http.url, call(tool, capabilities=EVERYTHING), "writer")["requestState"]
        answer = call(tool, capabilities=EVERYTHING, requestState=state, inputResponses={"answer": YES})
        assert post(http.url, answer, bearer("reader")).json()["error"]["code"] == -32602
        assert post(http.url, answer, bearer("writer-demoted")).status == 403
        assert text_of(post(http.url, answer, bearer("writer-again")).json()) == "accept by writer"


def test_a_question_to_an_older_client_is_not_anothers_to_answer_or_cancel():
    with confirming().start_http(port=0) as http:
        own, other = (open_session(http.url, headers=bearer(token)) for token in ["writer", "reader"])
        stream = post(http.url, older("tools/call", 1, name="paused"), own)
        answer = {"jsonrpc": "2.0", "id": stream.event()["id"]}
        for session in [other, own | bearer("reader")]:
            post(http.url, answer | {"result": {"action": "decline"}}, session).body()
            post(http.url, notification("notifications/cancelled", requestId=1), session).body()
        post(http.url, answer | {"result": YES}, own).body()
        assert text_of(stream.event()) == "accept by writer"


def test_each_principal_has_its_own_allowance():
    server = protected(Auth(tokens=TOKENS), rate_limit=RateLimit(2, per=3600, burst=3))
    with server.start_http(port=0) as http, server.start_http(port=0) as second:
        tries = [(http, "writer"), (second, "writer-again"), (http, "wrong"), (http, "writer"), (second, "writer")]
        assert [post(to.url, call("whoami"), bearer(token)).status for to, token in tries] == [200, 200, 401, 200, 429]
        refused = post(http.url, call("whoami", id="late"), bearer("writer"))
        response = refused.json()
        assert 1700 < response["error"]["data"]["retryAfter"] <= int(refused.headers["retry-after"]) <= 1800
        assert (response["id"], "rate_limit" in response["error"]["message"]) == ("late", True)
        assert post(http.url, notification("notifications/cancelled", requestId=1), bearer("writer")).status == 202
        assert post(http.url, call("whoami"), bearer("reader")).status == 200


def test_the_rate_limit_counts_each_request_of_a_batch_and_holds_on_stdio():
    with piped(desk(rate_limit=RateLimit(3, per=3600))) as pipe:
        pipe.ask(initialize("2025-03-26"))
        assert ["result" in reply for reply in pipe.ask([older("ping") for _ in range(3)])] == [True, True, False]


@pytest.mark.parametrize("limit", [RateLimit(0), RateLimit(1, per=0), RateLimit(1, burst=0)])
def test_a_rate_limit_that_admits_nothing_is_refused(limit):
    with pytest.raises(ValueError, match="more than 0"):
        Server("desk", rate_limit=limit)


def test_one_principal_cannot_push_out_anothers_session():
    with desk(Auth(tokens=TOKENS), limits={"max_sessions": 2}).start_http(port=0) as http:
        live = open_session(http.url, headers=bearer("reader"))
        deleted = [open_session(http.url, headers=bearer(token)) for token in ["reader", *["guest"] * 15]]
        assert {post(http.url, None, session, "DELETE").status for session in deleted} == {200}
        assert [post(http.url, older("ping"), session).status for session in [live, deleted[0]]] == [200, 404]


def test_an_included_servers_scopes_carry_over():
    outer = Server("outer", auth=Auth(tokens=TOKENS))
    outer.include(desk(Auth(tokens="unused", required_scopes=["write"])), prefix="desk")
    with outer.start_http(port=0) as http:
        for tool, scope in [("desk_open", "write"), ("desk_see", "read write"), ("desk_close", "read write")]:
            assert challenge(post(http.url, call(tool), bearer("reader")))["scope"] == scope
        assert text_of(post(http.url, call("desk_see"), bearer("writer")).json()) == "seen"


def watching(url, token, uris):
    stream = post(url, request("subscriptions/listen", notifications={"resourceSubscriptions": uris}), bearer(token))
    assert stream.event()["method"] == "notifications/subscriptions/acknowledged"
    return stream


def watching_in_a_session(url, token, uris):
    """The stream is opened before the client steps up to `token`."""
    session = open_session(url, headers=bearer("writer-demoted"))
    stream = post(url, None, session, "GET")
    for uri in uris:
        assert "result" in post(url, older("resources/subscribe", uri=uri), session | bearer(token)).json()
    return stream


def first_update(stream):
    with contextlib.closing(stream):
        return next(event["params"]["uri"] for event in iter(stream.event, None) if "updated" in event["method"])


@pytest.mark.parametrize("watch", [watching, watching_in_a_session])
def test_an_included_resource_that_was_withdrawn_sends_no_updates(watch):
    inner, outer = desk(), Server("outer", auth=Auth(tokens=TOKENS))
    outer.include(inner)
    outer.remove_resource("desk://queue")
    uris = ["desk://queue", "desk://hours"]
    with outer.start_http(port=0) as http:
        stream = watch(http.url, "writer-demoted", uris)
        for uri in uris:
            inner.notify_resource_updated(uri)
        assert first_update(stream) == "desk://hours"


@pytest.mark.parametrize("watch", [watching, watching_in_a_session])
@pytest.mark.parametrize(("token", "heard"), [("writer-demoted", "desk://hours"), ("writer", "desk://new")])
def test_scopes_are_checked_when_an_update_is_delivered(watch, token, heard):
    server, uris = desk(Auth(tokens=TOKENS)), ["desk://new", "desk://hours"]
    with server.start_http(port=0) as http:
        stream = watch(http.url, token, uris)
        server.register_resource(lambda: "new", "desk://new", scopes=["read"])
        for uri in uris:
            server.notify_resource_updated(uri)
        assert first_update(stream) == heard
