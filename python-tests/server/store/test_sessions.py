"""An older client's session needs no particular process, and a request needs no session."""

import base64
import hashlib
import json
import uuid

import pytest

from support import OLDER, initialize, notification, older, open_session, post, text_of

LISTS_CHANGED = [f"notifications/{name}/list_changed" for name in ["tools", "prompts", "resources"]]


def client_name(url, headers):
    reply = post(url, older("tools/call", name="chatter"), headers | {"accept": "application/json"}).json()
    return reply["result"].get("structuredContent", {}).get("name")


def test_a_session_goes_on_in_processes_that_share_nothing(workers):
    first = workers.start(store="memory")
    session = open_session(first.url, "2025-06-18")
    first.kill()
    second = workers.start(store="memory")
    assert client_name(second.url, session) == "test"
    asking = post(second.url, older("tools/call", name="fill", arguments={"size": 3}), session)
    answer = {"action": "accept", "content": {"name": "Ada"}}
    post(second.url, {"jsonrpc": "2.0", "id": asking.event()["id"], "result": answer}, session).body()
    assert text_of(asking.event()) == "xxx"


def test_a_client_whose_subscriptions_were_lost_is_told_that_things_may_have_changed(workers):
    first = workers.start(store="memory")
    session = open_session(first.url)
    post(first.url, older("resources/subscribe", uri="note://a"), session).json()
    first.kill()
    stream = post(workers.start(store="memory").url, None, session, "GET")
    assert [stream.event()["method"] for _ in LISTS_CHANGED] == LISTS_CHANGED


def test_subscriptions_and_deletions_outlast_a_restart(replicas):
    first = replicas.start()
    session, deleted = open_session(first.url), open_session(first.url)
    post(first.url, older("resources/subscribe", uri="note://a"), session).json()
    post(first.url, None, session, "GET").close()
    assert post(first.url, None, deleted, "DELETE").status == 200
    first.kill()
    second = replicas.start()
    stream = post(second.url, None, session, "GET")
    assert [stream.event()["method"] for _ in LISTS_CHANGED] == LISTS_CHANGED
    assert stream.event()["params"] == {"uri": "note://a"}
    second.call("change", {"uri": "note://a"})
    assert stream.event()["params"] == {"uri": "note://a"}
    assert post(second.url, older("ping"), deleted).status == 404


def test_a_deletion_reaches_a_replica_that_is_serving_the_session_before_it_is_acknowledged(replicas):
    first, second = replicas.pair()
    for _ in range(20):
        session = open_session(first.url)
        assert post(first.url, older("ping"), session).status == 200
        assert post(second.url, None, session, "DELETE").status == 200
        assert post(first.url, older("ping"), session).status == 404


@pytest.mark.parametrize("id", [None, str(uuid.UUID(int=7)), uuid.UUID(int=7).hex, "", "é"])
def test_a_request_with_no_id_or_a_platforms_own_is_served_by_itself(replicas, id):
    url, headers = replicas.start().url, {"mcp-session-id": id, "mcp-protocol-version": OLDER[-1]}
    assert post(url, notification("notifications/initialized"), headers).status == 202
    assert post(url, older("tools/list"), headers).json()["result"].keys() == {"tools"}
    assert post(url, older("tools/call", name="process_id"), headers).json()["result"]["structuredContent"]
    assert [post(url, None, headers, method).status for method in ["GET", "DELETE"]] == [405, 405]
    assert post(url, initialize(), headers).headers["mcp-session-id"].startswith("ferrule.1.")


def test_a_request_with_no_version_either_is_of_the_revision_that_had_no_header(server):
    with server.start_http(port=0) as http:
        [reply] = post(http.url, [older("tools/call", name="add", arguments={"a": 2, "b": 3})]).json()
    assert reply["result"] == {"content": [{"type": "text", "text": "5"}], "isError": False}


def id_as_documented(handshake, version=1):
    body = bytes(16) + (1_800_000_000_000).to_bytes(8, "big") + json.dumps(handshake).encode()
    check = hashlib.sha256(bytes(8) + body).digest()[:8]
    return f"ferrule.{version}.{base64.urlsafe_b64encode(check + body).decode().rstrip('=')}"


def test_an_id_has_the_documented_form_and_any_other_of_ours_is_refused(workers):
    url, handshake = workers.start().url, ["2025-11-25", {}, {"name": "by hand"}]
    assert client_name(url, {"mcp-session-id": id_as_documented(handshake)}) == "by hand"
    wrong = [
        id_as_documented(handshake)[:-4],
        id_as_documented(handshake, version=2),
        id_as_documented(["2026-07-28", {}, None]),
        id_as_documented(["2025-11-25", [], None]),
        id_as_documented(["2025-11-25", {"x": "x" * 2000}, None]),
    ]
    assert [post(url, older("ping"), {"mcp-session-id": id}).status for id in wrong] == [404] * len(wrong)


def test_a_session_that_made_room_for_others_keeps_its_subscriptions(replicas):
    replica = replicas.start("--max-sessions", 2)
    session = open_session(replica.url)
    post(replica.url, older("resources/subscribe", uri="note://a"), session).json()
    for _ in range(4):
        assert post(replica.url, older("ping"), open_session(replica.url)).status == 200
    stream = post(replica.url, None, session, "GET")
    replica.call("change", {"uri": "note://a"})
    assert {"uri": "note://a"} in (event.get("params") for event in iter(stream.event, None))
