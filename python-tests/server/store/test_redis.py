"""The store on Redis: its outages, its format, and how it is reached."""

import base64
import hashlib
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY
from urllib.parse import quote

import pytest

from ferrule import Server
from support import EVERYTHING, eventually, older, open_session, post, text_of
from support.fleet import NAMESPACE, Fleet, plain_call, shares_state
from support.tasks import Redis, Tasks, nginx

PASSWORD = "tr0ub4dor/#@%:horse"
QUICKLY = 5  # Seconds. Redis gets 2 to answer.


def test_redis_restarts_under_load(fleet):
    replicas = fleet.pair()
    front = Tasks(fleet.enter_context(nginx(fleet.folder, [replica.url for replica in replicas])))
    session = open_session(front.url)
    assert [post(replica.url, older("ping"), session).status for replica in replicas] == [200, 200]
    outlasting = front.start("work", label="outlasting", gate=str(fleet.folder / "later"))
    finishing = front.start("work", label="finishing", gate=str(fleet.gate))
    done, labels, ordinary, accepted, refused = threading.Event(), itertools.count(), [], {}, {}

    def call_ordinarily():
        while not done.is_set():
            ordinary.append(front.call("process_id"))
            ordinary.append(post(front.url, older("tools/call", name="process_id"), session).json())

    def start_tasks():
        while not done.wait(0.01):
            label, began = str(next(labels)), time.monotonic()
            reply = front.call("work", {"label": label})
            assert time.monotonic() - began < QUICKLY
            (accepted if "result" in reply else refused)[label] = reply

    def grows(collection):
        enough = len(collection) + 20
        eventually(lambda: len(collection) > enough)

    with ThreadPoolExecutor() as pool:
        load = [pool.submit(job) for job in [call_ordinarily, start_tasks] * 2]
        try:
            grows(accepted)
            with fleet.redis.down():
                back_after = time.monotonic() + 2  # Longer than any replica's lease.
                fleet.gate.touch()
                fleet.notes("finished finishing")
                grows(ordinary)
                grows(refused)
                assert "cannot reach its store" in front.send("get", finishing)["error"]["message"]
                assert post(front.url, older("ping"), opened := open_session(front.url)).status == 200
                assert post(front.url, None, opened, "DELETE").status == 503
                eventually(lambda: time.monotonic() > back_after)
            eventually(lambda: all(replica.is_connected() for replica in replicas))
            grows(accepted)
        finally:
            done.set()
        for job in load:
            job.result()

    assert {text_of(reply) for reply in ordinary} == {str(replica.child.pid) for replica in replicas}
    assert {reply["error"]["message"] for reply in refused.values()} == {
        "The server cannot reach its store (Redis); try again shortly"
    }
    assert [text_of(front.end(reply["result"]["taskId"])) for reply in accepted.values()] == list(accepted)
    assert text_of(front.end(finishing)) == "finishing"
    assert front.get(outlasting)["status"] == "working"
    started = [line.split()[1] for line in fleet.journal() if line.startswith("started")]
    assert sorted(started) == sorted([*accepted, "outlasting", "finishing"])
    for replica in replicas:
        replica.says("is in reach again")
        assert len([line for line in replica.said if "Redis" in line]) < 8


def test_a_redis_that_hangs_is_given_up_quickly_and_fails_no_task(fleet):
    holder, other = fleet.pair()
    id = holder.start("work", label="long", gate=str(fleet.gate))
    with fleet.redis.frozen():
        began = time.monotonic()
        assert "cannot reach its store" in other.send("get", id)["error"]["message"]
        assert time.monotonic() - began < QUICKLY
        assert "requestState" in plain_call(other, "remember")["result"]
    assert other.until(id, bool)["status"] == "working"
    fleet.gate.touch()
    assert text_of(other.end(id)) == "long"


def test_replicas_restore_their_secret_and_running_tasks_to_an_empty_redis(fleet):
    holder = fleet.start()
    id = holder.start("ask")
    state = plain_call(holder, "remember")["result"]["requestState"]
    with fleet.redis.down():
        fleet.redis.lose_data()
    holder.questions(id)
    newcomer = fleet.start()
    assert text_of(plain_call(newcomer, "remember", requestState=state)) == "remembered"
    newcomer.answer(id, name="Ada")
    assert text_of(newcomer.end(id)) == "Ada"


def test_a_running_task_is_never_unknown_after_a_flush(fleet):
    holder, other = fleet.pair()
    id = holder.start("ask")
    questions = holder.questions(id)

    def after_a_flush(replica):
        fleet.redis.ask("FLUSHALL")
        return replica.send("get", id).get("result", {}).get("inputRequests")

    assert after_a_flush(holder) == questions
    # Another replica gives the holder only 250 ms. With many tries, the holder's own upkeep could pass this.
    assert questions in (after_a_flush(other) for _ in range(3))
    fleet.redis.ask("FLUSHALL")
    stream, agreed = holder.listen(taskIds=[id])
    stream.close()
    assert agreed == {"taskIds": [id]}


def test_a_task_whose_result_redis_lost_is_not_left_working(fleet):
    holder, other = fleet.pair()
    ids = [holder.start("work", label="long", gate=str(fleet.gate)) for _ in range(2)]
    snapshot = {key: fleet.redis.ask("GET", key) for key in (f"{NAMESPACE}task:{id}" for id in ids)}
    fleet.gate.touch()
    assert [holder.end(id)["status"] for id in ids] == ["completed"] * 2
    for key, record in snapshot.items():
        fleet.redis.ask("SET", key, record, "KEEPTTL")
    for replica, id in zip([holder, other], ids, strict=True):
        assert "lost its result" in replica.end(id)["error"]["message"]


def test_a_replica_that_starts_before_redis_serves_and_then_joins(fleet):
    with fleet.redis.down():
        replica = fleet.start()
        assert text_of(plain_call(replica, "process_id")) == str(replica.child.pid)
        for tool in ["remember", "ask"]:
            assert "has not reached its store" in plain_call(replica, tool)["error"]["message"]
    eventually(replica.is_connected)
    assert shares_state(replica, fleet.start())


def test_a_full_redis_refuses_tasks_and_still_gives_results(fleet):
    replica = fleet.start()
    finished = replica.end(replica.start("work", label="short"))
    fleet.redis.ask("CONFIG", "SET", "maxmemory", "1")
    assert "maxmemory" in replica.call("work", {"label": "refused"})["error"]["message"]
    assert fleet.start().get(finished["taskId"]) == finished
    assert fleet.journal() == ["started short", "finished short"]


def test_a_full_redis_does_not_show_a_dead_replicas_task_as_working(fleet):
    holder, other = fleet.pair()
    dead, living = holder.start("ask"), other.start("ask")
    other.questions(living)
    fleet.redis.ask("CONFIG", "SET", "maxmemory", "1")
    holder.kill()
    assert "maxmemory" in eventually(lambda: other.send("get", dead).get("error"))["message"]
    assert fleet.start().get(living)["status"] == "input_required"
    fleet.redis.ask("CONFIG", "SET", "maxmemory", "0")
    assert other.end(dead)["status"] == "failed"


def test_an_ordinary_call_never_touches_redis(fleet):
    server = Server("quiet", store=fleet.redis.url, limits={"replica_timeout": 3600})
    server.register_tool(lambda: "hello", name="greet")
    with server.start_http(port=0) as http:
        fleet.redis.ask("CONFIG", "RESETSTAT")
        assert {text_of(Tasks(http.url).call("greet")) for _ in range(20)} == {"hello"}
        used = [line.partition(":")[0] for line in fleet.redis.ask("INFO", "commandstats").splitlines()[1:]]
    assert [name for name in used if not name.startswith("cmdstat_config")] == []


def test_the_stored_format_is_the_documented_one(fleet):
    replica = fleet.start()
    finished, asking = replica.end(replica.start("work", label="short")), replica.start("ask")
    questions = replica.questions(asking)
    session = open_session(replica.url)
    post(replica.url, older("logging/setLevel", level="error"), session).json()
    digest = hashlib.sha256(bytes(8) + session["mcp-session-id"].encode()).digest()
    session = base64.urlsafe_b64encode(digest[:18]).decode()
    lifetimes = {key: int(fleet.redis.ask("PTTL", key)) for key in fleet.redis.ask("KEYS", "*").split()}

    def record(key):
        return json.loads(fleet.redis.ask("GET", NAMESPACE + key))

    task = record(f"task:{finished['taskId']}")
    keys = ["secret", f"replica:{task['holder']}", f"session:{session}", f"task:{finished['taskId']}", f"task:{asking}"]
    assert lifetimes.keys() == {NAMESPACE + key for key in keys}
    assert [key for key, left in lifetimes.items() if left == -1] == [f"{NAMESPACE}secret"]
    assert list(task) == ["owner", "holder", "createdAt", "updatedAt", "expiresAt", "end"]
    assert (task["end"], task["expiresAt"] - task["updatedAt"]) == ({"completed": finished["result"]}, 86_400_000)
    assert record(f"task:{asking}")["questions"] == questions
    assert record(f"session:{session}") == {
        "owner": None,
        "revision": "2025-11-25",
        "clientInfo": {"name": "test", "version": "1"},
        "capabilities": EVERYTHING,
        "version": ANY,
        "logLevel": "error",
        "watched": [],
        "stream": None,
        "replicas": [],
    }
    channels = {f"{NAMESPACE}db0:{to}{end}" for to in ["all", task["holder"]] for end in ["", ":ids"]}
    assert set(fleet.redis.ask("PUBSUB", "CHANNELS").split()) == channels


def test_another_prefix_or_database_is_another_server(fleet):
    replica = fleet.start()
    id = replica.start("work", label="short")
    for suffix in ["/1", "?prefix=staging"]:
        stranger = fleet.start(store=fleet.redis.url + suffix)
        assert stranger.send("get", id)["error"]["code"] == -32602
        assert not shares_state(replica, stranger)
    assert fleet.redis.ask("EXISTS", "staging:v1:the%20desk:secret") == "1"


def test_a_configured_key_is_used_and_never_stored(fleet):
    assert shares_state(*fleet.pair("--state-key", "k" * 32))
    assert fleet.redis.ask("EXISTS", f"{NAMESPACE}secret") == "0"


@pytest.mark.parametrize(
    ("options", "required", "cause"),
    [([], PASSWORD, None), ([], "another", "password"), (["--rename-command", "AUTH", ""], None, "out of reach")],
)
def test_a_password_is_used_and_never_shown(tmp_path, options, required, cause):
    with Redis(tmp_path, *options, password=required) as redis, Fleet(tmp_path) as fleet:
        replica = fleet.start(store=f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{redis.port}")
        reply = replica.call("work", {"label": "short"})
        assert ("error" in reply) == bool(cause)
        assert replica.says(cause or "Serving")
        assert "tr0ub4dor" not in f"{reply} {replica.said}"


@pytest.mark.parametrize(
    "url",
    [
        "redis://:tr0ub4dor/x@127.0.0.1:1",
        "redis://tr0ub4dor:1#x@127.0.0.1:1",
        "redis://tr0ub4dor:1?x@127.0.0.1:1",
        "redis://:tr0ub4dor@127.0.0.1:1/first",
        "redis://127.0.0.1:1?password=tr0ub4dor",
        "http://:tr0ub4dor@127.0.0.1:1",
        "tr0ub4dor@127.0.0.1:1",
        "",
    ],
)
def test_a_wrong_url_is_refused_without_being_repeated(url):
    with pytest.raises(ValueError, match="needs a URL like redis://") as refusal:
        Server("desk", store=url)
    assert "tr0ub4dor" not in str(refusal.value)
