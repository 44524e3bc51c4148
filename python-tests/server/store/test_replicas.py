"""Several processes and one store act as one server, also when one of them dies."""

import itertools
import json
import os
import re
import socket
import sys

import pytest

from ferrule import Server
from support import (
    LOG_LEVEL,
    PATIENCE,
    ROOT,
    begin,
    call,
    eventually,
    http_process,
    notification,
    older,
    open_session,
    post,
    suite,
    text_of,
)
from support.fleet import NAMESPACE, answering, plain_call
from support.tasks import ENDED, Tasks, accept, frozen, nginx, reserved_port

JSON_ONLY = {"accept": "application/json"}


def test_both_conformance_runs_pass_through_nginx(fleet):
    command = [sys.executable, ROOT / "python-tests/conformance/server.py"]
    environment = os.environ | {"CONFORMANCE_STORE": fleet.redis.url}
    urls = [fleet.enter_context(http_process(*command, env=environment)) for _ in range(2)]
    url = fleet.enter_context(nginx(fleet.folder, urls))
    also = {"2026-07-28": suite.ALSO_EXPECTED["2026-07-28"] + suite.TASKS, "2025-11-25": None}
    for revision, scenarios in also.items():
        suite.check_server(url, revision, fleet.folder / revision, scenarios)


def test_a_task_is_answered_followed_and_cancelled_on_another_replica(replicas):
    holder, other = replicas.pair()
    id = holder.start("ask")
    stream, _ = other.listen(taskIds=[id])
    other.answer(id, name="Ada")
    assert text_of(eventually(lambda: "result" in (task := stream.event()["params"]) and task)) == "Ada"

    id = holder.start("work", label="long", gate=str(replicas.gate))
    replicas.notes("started long")
    other.send("cancel", id)
    assert holder.get(id)["status"] == "cancelled"
    replicas.notes("cancelled long")


def test_a_killed_replicas_task_fails_with_a_reason_and_is_not_run_again(replicas):
    by_pid = {str(replica.child.pid): replica for replica in replicas.pair()}
    front = Tasks(replicas.enter_context(nginx(replicas.folder, [replica.url for replica in by_pid.values()])))
    assert {text_of(front.call("process_id")) for _ in range(2)} == by_pid.keys()
    ids = [front.start("work", label=str(n), gate=str(replicas.gate)) for n in range(4)]
    holders = [front.until(id, lambda task: "statusMessage" in task)["statusMessage"].split()[0] for id in ids]
    assert holders[0] == holders[2] != holders[1] == holders[3]
    stream, _ = by_pid[holders[1]].listen(taskIds=[ids[2]])

    by_pid[holders[0]].kill()
    polled = front.end(ids[0])
    told = eventually(lambda: (task := stream.event()["params"])["status"] in ENDED and task)
    for task in [polled, told]:
        assert (task["status"], task["error"]["code"]) == ("failed", -32603)
        assert "ended with the replica" in task["statusMessage"]
    replicas.gate.touch()
    assert [text_of(front.end(id)) for id in ids[1::2]] == ["1", "3"]
    assert sorted(replicas.journal()) == ["finished 1", "finished 3", *(f"started {n}" for n in range(4))]


def test_a_replica_that_comes_back_from_silence_does_not_overturn_the_failure(fleet):
    holder, other = fleet.pair()
    id = holder.start("work", label="long", gate=str(fleet.gate))
    fleet.notes("started long")
    with frozen(holder.child):
        failed = other.end(id)
    fleet.notes("cancelled long")
    assert (failed["status"], holder.end(id)) == ("failed", failed)


def test_results_and_sessions_survive_a_restart_of_everything(fleet):
    first = fleet.start()
    finished = first.end(first.start("work", label="short"))
    unfinished = first.start("work", label="long", gate=str(fleet.gate))
    session, state = open_session(first.url), plain_call(first, "remember")["result"]["requestState"]
    with fleet.redis.down():
        first.kill()
    second = fleet.start()
    assert second.get(finished["taskId"]) == finished
    assert second.end(unfinished)["status"] == "failed"
    assert post(second.url, older("ping"), session).json()["result"] == {}
    assert text_of(plain_call(second, "remember", requestState=state)) == "remembered"


def test_an_answer_reaches_the_paused_call_and_its_output_comes_back(replicas):
    holder, other = replicas.pair()
    arguments = {"times": 2}
    first = plain_call(holder, "ask", arguments)
    second = plain_call(other, "ask", arguments, **answering(first, "Ada"))
    assert "is gone" in plain_call(other, "ask", arguments, **answering(first, "again"))["error"]["message"]

    meta = {"progressToken": "mine", LOG_LEVEL: "info"}
    stream = post(other.url, call("ask", arguments, id="last", meta=meta, **answering(second, "Lin")))
    log, progress, response = stream.event(), stream.event(), stream.event()
    assert log["params"] == {"level": "info", "data": {"names": ["Ada", "Lin"]}}
    assert progress["params"] == {"progressToken": "mine", "progress": 1, "message": str(holder.child.pid)}
    assert (response["id"], text_of(response), response["result"]["resultType"]) == ("last", "Ada Lin", "complete")


def test_a_relayed_call_ends_with_its_client_or_its_holder(replicas):
    holder, other = replicas.pair()
    arguments = {"gate": str(replicas.gate)}
    paused = [plain_call(holder, "ask", arguments) for _ in range(3)]
    leaving = begin(other.url, call("ask", arguments, **answering(paused[0], "leaving")))
    staying = begin(other.url, call("ask", arguments, **answering(paused[1], "staying")))
    replicas.notes("started leaving")
    replicas.notes("started staying")
    leaving.close()
    replicas.notes("cancelled leaving")
    holder.kill()
    assert "out of reach" in json.load(staying.getresponse())["error"]["message"]
    assert "is gone" in plain_call(other, "ask", arguments, **answering(paused[2], "late"))["error"]["message"]


def test_a_result_that_is_too_long_to_relay_fails_alone(replicas):
    holder, other = replicas.pair()
    gated, long = {"gate": str(replicas.gate)}, {"size": 35_000_000}
    bystander = begin(other.url, call("ask", gated, **answering(plain_call(holder, "ask", gated), "bystander")))
    replicas.notes("started bystander")
    reply = plain_call(other, "fill", long, **answering(plain_call(holder, "fill", long), "Ada"))
    assert "max_message_bytes" in reply["error"]["message"]
    replicas.gate.touch()
    assert text_of(json.load(bystander.getresponse())) == "bystander"


def test_many_long_results_are_relayed_at_once(fleet):
    holder, other = fleet.pair("--replica-timeout", 60)
    arguments = {"size": 5_000_000, "gate": str(fleet.gate)}
    paused = [plain_call(holder, "fill", arguments) for _ in range(16)]
    calls = [begin(other.url, call("fill", arguments, **answering(each, "Ada")), JSON_ONLY) for each in paused]
    eventually(lambda: fleet.journal().count("started filling") == 16)
    # A replica that is busy for a moment reads nothing.
    with frozen(other.child):
        fleet.gate.touch()
        eventually(lambda: bytes_sent_to(fleet.redis) > 40_000_000)
    replies = [json.load(each.getresponse()) for each in calls]
    assert [reply.get("error") or len(text_of(reply)) for reply in replies] == [5_000_000] * 16
    assert not fleet.redis.ask("KEYS", f"{NAMESPACE}message:*")


def bytes_sent_to(redis):
    return int(re.search(r"total_net_input_bytes:(\d+)", redis.ask("INFO", "stats"))[1])


def test_a_long_answer_reaches_every_replica_and_one_that_takes_no_ids(fleet):
    holder, other = fleet.pair()
    session, name = open_session(other.url), "Ada" * 20_000

    def ask():
        asking = post(holder.url, older("tools/call", name="ask"), session)
        post(other.url, {"jsonrpc": "2.0", "id": asking.event()["id"], "result": accept(name=name)}, session).body()
        assert text_of(asking.event()) == name

    ask()
    assert fleet.redis.ask("KEYS", f"{NAMESPACE}message:*")
    with socket.create_connection(("127.0.0.1", fleet.redis.port), PATIENCE) as listener:
        listener.sendall(f"SUBSCRIBE {NAMESPACE}db0:all\r\n".encode())
        heard = listener.makefile("rb")
        heard.readline()
        ask()
        assert any(name.encode() in line for line in heard)


def test_a_full_redis_still_relays_a_long_result(fleet):
    holder, other = fleet.pair()
    paused = plain_call(holder, "fill", {"size": 100_000})
    fleet.redis.ask("CONFIG", "SET", "maxmemory", "1")
    assert len(text_of(plain_call(other, "fill", {"size": 100_000}, **answering(paused, "Ada")))) == 100_000


def test_the_manuals_nginx_loses_no_request_in_a_quick_rolling_restart(fleet):
    def start(port):
        return fleet.start("--port", port)

    ports = [fleet.enter_context(reserved_port()) for _ in range(2)]
    replicas = [start(port) for port in ports]
    front = Tasks(fleet.enter_context(nginx(fleet.folder, [replica.url for replica in replicas])))
    for replica, port in zip(replicas, ports, strict=True):
        replica.kill()
        assert [post(front.url, call("process_id")).status for _ in range(4)] == [200] * 4
        start(port)


def test_an_older_session_is_the_same_on_every_replica(replicas):
    first, second = replicas.pair()
    session = open_session(first.url)
    post(second.url, older("logging/setLevel", level="error"), session).json()
    chatter = post(first.url, older("tools/call", name="chatter"), session)
    assert chatter.event()["params"]["data"] == "alarm"
    chatter = post(second.url, older("tools/call", name="chatter"), session)
    assert [chatter.event(), chatter.event()][1]["result"]["structuredContent"] == {"name": "test", "version": "1"}

    stream = post(first.url, None, session, "GET")
    post(second.url, older("resources/subscribe", uri="note://a"), session).json()
    for uri in ["note://b", "note://a"]:
        second.call("change", {"uri": uri})
    assert stream.event()["params"] == {"uri": "note://a"}

    moved = post(second.url, None, session, "GET")
    assert stream.event() is None
    assert post(first.url, None, session, "DELETE").status == 200
    assert [event["params"] for event in iter(moved.event, None)][-1] == {"uri": "note://a"}
    assert [post(replica.url, older("ping"), session).status for replica in (first, second)] == [404, 404]


def test_an_older_clients_answers_and_cancellations_reach_the_call(replicas):
    holder, other = replicas.pair()
    session = open_session(other.url)
    stream = post(other.url, None, session, "GET")

    def answer(question):
        response = {"jsonrpc": "2.0", "id": question["id"], "result": accept(name="Ada")}
        assert post(other.url, response, session).status == 202

    asking = post(holder.url, older("tools/call", name="ask"), session)
    answer(asking.event())
    assert text_of(asking.event()) == "Ada"

    # A client that takes only JSON is asked on its stream, which is on the other replica.
    asking = begin(holder.url, older("tools/call", name="ask"), session | JSON_ONLY)
    answer(stream.event())
    assert text_of(json.load(asking.getresponse())) == "Ada"

    for label in ["cancelled", "ended"]:
        message = older("tools/call", label, name="work", arguments={"label": label, "gate": str(replicas.gate)})
        replicas.callback(begin(holder.url, message, session).close)
        replicas.notes(f"started {label}")
    post(other.url, notification("notifications/cancelled", requestId="cancelled"), session).body()
    replicas.notes("cancelled cancelled")
    assert "cancelled ended" not in replicas.journal()
    post(other.url, None, session, "DELETE").body()
    replicas.notes("cancelled ended")


def stored_sessions(fleet):
    return fleet.redis.ask("KEYS", f"{NAMESPACE}session:*").split()


def with_a_log_level(replica):
    session = open_session(replica.url)
    post(replica.url, older("logging/setLevel", level="error"), session).json()
    return session


def test_the_record_of_a_session_expires_unless_it_is_in_use(fleet):
    replica = fleet.start("--session-timeout", 1.5)
    stream = post(replica.url, None, open_session(replica.url), "GET")
    streaming, idle = stored_sessions(fleet), with_a_log_level(replica)
    eventually(lambda: stored_sessions(fleet) == streaming)
    assert post(replica.url, older("ping"), idle).status == 200
    stream.close()


def test_the_records_of_sessions_are_bounded(fleet):
    replica = fleet.start("--max-sessions", 2)
    sessions = [with_a_log_level(replica) for _ in range(15)]
    assert len(stored_sessions(fleet)) == 10
    assert post(replica.url, older("ping"), sessions[0]).status == 200


def test_changes_reach_every_replicas_listeners_once_and_an_outage_loses_none(fleet):
    changing, other = replicas = fleet.pair()
    streams = [
        replica.listen(toolsListChanged=True, resourceSubscriptions=["note://a", "note://b"])[0] for replica in replicas
    ]
    changing.call("grow")
    for uri in ["note://a", "note://unwatched", "note://b"]:
        changing.call("change", {"uri": uri})
    for stream in streams:
        heard = [stream.event() for _ in range(3)]
        assert heard[0]["method"] == "notifications/tools/list_changed"
        assert [event["params"]["uri"] for event in heard[1:]] == ["note://a", "note://b"]

    with frozen(other.child):
        with fleet.redis.down():
            changing.call("change", {"uri": "note://b"})
        eventually(changing.is_connected)
    eventually(lambda: streams[1].event()["params"].get("uri") == "note://b")


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_two_transports_of_one_process_tell_of_a_change_once(fleet, kind):
    store = fleet.redis.url if kind == "redis" else f"sqlite://{fleet.folder}/state.db"
    server = Server("the desk", store=store)
    server.register_resource(lambda name: name, "note://{name}")
    other = fleet.start(store=store)
    with server.start_http(port=0) as first, server.start_http(port=0):
        uris = ["note://a", "note://b", "note://c"]
        streams = [client.listen(resourceSubscriptions=uris)[0] for client in (Tasks(first.url), other)]
        changes = [server.notify_resource_updated, lambda uri: other.call("change", {"uri": uri})]
        for uri, change in zip(uris, itertools.cycle(changes)):
            change(uri)
            assert [stream.event()["params"]["uri"] for stream in streams] == [uri, uri]
