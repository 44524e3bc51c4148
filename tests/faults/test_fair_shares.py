"""A greedy principal gets nearly all of each limit, and a polite one is still served."""

import re

import pytest
from mistreat import MB, http_bytes, needs_proc, over_http, read_through, until

from support import EVERYTHING, call, notification, older, open_session, post, request, text_of
from support.auth import bearer
from support.tasks import WITH_TASKS, Tasks, accept

pytestmark = needs_proc

GREEDY, POLITE = bearer("greedy"), bearer("polite")


def assert_overloaded(reply, limit):
    error = reply.json()["error"]
    assert (reply.status, reply.headers["retry-after"], error["data"]["limit"]) == (503, "1", limit)
    assert limit in error["message"]


def until_refused(target, limit, message, read=True):
    """Repeats the greedy principal's request. Gives the results, or else the open responses."""
    served = []
    while (reply := post(target.url, message, GREEDY)).status == 200:
        served.append(reply.json()["result"] if read else reply)
        assert len(served) < 2000
    assert_overloaded(reply, limit)
    return served


def keep_open(target, message, count, headers=GREEDY):
    before = int(target.use("count_blocked"))
    connections = [target.begin(message, headers=headers) for _ in range(count)]
    until(lambda: int(target.use("count_blocked")) == before + count)
    return connections


def ask(text="", **rest):
    return call("ask", {"text": text}, capabilities=EVERYTHING, **rest)


def answer(target, paused, headers, text=""):
    message = ask(text, requestState=paused["requestState"], inputResponses={"answer": accept()})
    return text_of(post(target.url, message, headers).json())


def task(**arguments):
    return call("task", arguments, capabilities=WITH_TASKS)


def listen(*uris):
    return request("subscriptions/listen", notifications={"resourceSubscriptions": uris})


def test_calls_in_flight():
    with over_http(auth=True, limits={"max_calls_in_flight": 100}) as target, target.growing_less_than(40 * MB):
        keep_open(target, call("wait"), 90)
        assert_overloaded(post(target.url, call("wait"), GREEDY), "max_calls_in_flight")
        keep_open(target, call("wait"), 5, POLITE)


def test_answers_and_cancellations_pass_when_no_call_has_room():
    with over_http(auth=True, limits={"max_calls_in_flight": 1}) as target:
        tasks, session = Tasks(target.url, GREEDY), open_session(target.url, headers=GREEDY)
        paused, id = post(target.url, ask(), GREEDY).json()["result"], tasks.start("task")
        until(lambda: target.use("count_blocked") == "1")
        target.begin(older("tools/call", id="last", name="wait"), headers=session)
        until(lambda: post(target.url.replace("/mcp", "/health/ready"), method="GET").status == 503)
        assert post(target.url.replace("/mcp", "/health"), method="GET").status == 200
        assert_overloaded(post(target.url, older("tools/call", name="wait"), session), "max_calls_in_flight")
        assert answer(target, paused, GREEDY) == "accept"
        assert "result" in tasks.send("cancel", id)
        assert tasks.get(id)["status"] == "cancelled"
        assert post(target.url, notification("notifications/cancelled", requestId="last"), session).status == 202
        assert target.serves()


def test_worker_threads():
    with over_http(auth=True, workers=20) as target, target.growing_less_than(40 * MB):
        calls = [target.begin(call("block"), headers=GREEDY) for _ in range(100)]
        until(lambda: target.use("count_blocked") == "18")
        assert target.serves()
        target.use("release")
        for connection in calls:
            read_through(connection, b'"result"')


def test_unanswered_questions():
    with over_http(auth=True) as target, target.growing_less_than(40 * MB):
        paused = until_refused(target, "max_paused_calls", ask())
        assert 230 <= len(paused) < 256
        polite = [post(target.url, ask(), POLITE).json()["result"] for _ in range(10)]
        assert [answer(target, result, POLITE) for result in polite] == ["accept"] * 10
        assert answer(target, paused[0], GREEDY) == "accept"


def test_running_tasks():
    with over_http(auth=True, limits={"max_running_tasks": 100}) as target, target.growing_less_than(40 * MB):
        assert len(until_refused(target, "max_running_tasks", task())) == 90
        polite = Tasks(target.url, POLITE)
        ids = [polite.start("task") for _ in range(5)]
        target.use("release")
        assert [polite.end(id)["status"] for id in ids] == ["completed"] * 5


@pytest.mark.parametrize("message", [ask("x" * MB), task(text="x" * MB)], ids=["paused", "task"])
def test_large_calls_that_outlast_their_requests(message):
    with over_http(auth=True, limits={"max_held_bytes": 30 * MB}) as target, target.growing_less_than(120 * MB):
        assert 26 <= len(until_refused(target, "max_held_bytes", message)) < 30
        assert "result" in post(target.url, message, POLITE).json()


def test_a_large_answer_passes_when_its_sender_has_no_room():
    with over_http(auth=True, limits={"max_held_bytes": 10 * MB}) as target:
        for paused in until_refused(target, "max_held_bytes", ask("x" * MB)):
            assert answer(target, paused, GREEDY, "x" * MB) == "accept"


def test_large_bodies_that_stall():
    message = call("echo", {"text": "x" * MB})
    with over_http(auth=True, limits={"max_held_bytes": 20 * MB}) as target, target.growing_less_than(80 * MB):
        for _ in range(100):
            target.begin(message, withheld=1, headers=GREEDY)
        target.come_to_rest()
        assert_overloaded(post(target.url, message, GREEDY), "max_held_bytes")
        assert len(text_of(post(target.url, message, POLITE).json())) == MB


def test_large_replies_that_are_not_read():
    message = call("fill", {"size": 8 * MB})
    with over_http(auth=True, limits={"max_held_bytes": 50 * MB}) as target, target.growing_less_than(200 * MB):
        for _ in range(50):
            target.begin(message, headers=GREEDY).recv(1)
        assert "max_held_bytes" in post(target.url, message, GREEDY).json()["error"]["message"]
        assert len(text_of(post(target.url, message, POLITE).json())) == 8 * MB


def test_results_in_memory():
    settings = {"store": "memory", "limits": {"max_stored_bytes": 10 * MB, "max_held_bytes": 20 * MB}}
    with over_http(auth=True, **settings) as target, target.growing_less_than(70 * MB):
        greedy, polite = Tasks(target.url, GREEDY), Tasks(target.url, POLITE)
        ids = [greedy.start("task", size=MB // 2) for _ in range(150)]
        target.use("release")
        failures = [end["error"]["message"] for end in map(greedy.end, ids) if end["status"] != "completed"]
        assert 17 <= len(ids) - len(failures) < 20
        assert all("max_stored_bytes" in failure for failure in failures)
        assert len(text_of(polite.end(polite.start("task", size=MB // 2)))) == MB // 2


def test_results_on_disk():
    limits = {"max_stored_bytes": 10 * MB, "max_held_bytes": 20 * MB}
    with over_http(auth=True, limits=limits) as target, target.growing_less_than(70 * MB):
        greedy, polite = Tasks(target.url, GREEDY), Tasks(target.url, POLITE)
        ids = [greedy.start("task", size=MB // 2) for _ in range(150)]
        target.use("release")
        assert {greedy.end(id)["status"] for id in ids} == {"completed"}
        assert_overloaded(post(target.url, task(), GREEDY), "max_stored_bytes")
        assert len(text_of(polite.end(polite.start("task", size=MB // 2)))) == MB // 2


def test_subscriptions():
    with over_http(auth=True, limits={"max_subscriptions": 100}) as target, target.growing_less_than(40 * MB):
        streams = until_refused(target, "max_subscriptions", listen(), read=False)
        assert len(streams) == 90
        streams += [post(target.url, listen(), POLITE) for _ in range(5)]
        for stream in streams:
            assert stream.event()["method"].endswith("acknowledged")
            stream.close()


def test_watched_resources():
    uris = [f"note://{number:01000}" for number in range(100)]
    with over_http(auth=True, limits={"max_watched_bytes": 50_000}) as target, target.growing_less_than(40 * MB):
        session = open_session(target.url, headers=GREEDY)
        streams = until_refused(target, "max_watched_bytes", listen(uris[0]), read=False)
        assert 42 <= len(streams) < 47
        assert_overloaded(post(target.url, older("resources/subscribe", uri=uris[0]), session), "max_watched_bytes")
        streams.append(post(target.url, listen(*uris[:2]), POLITE))
        for stream in streams:
            assert stream.event()["method"].endswith("acknowledged")
            stream.close()


@pytest.mark.parametrize("sent", [b"", b"POST /mcp HTTP/1.1\r\n", http_bytes(request("tools/list"))], ids=len)
def test_idle_connections(sent):
    limits = {"max_connections": 50, "header_timeout": 3600}
    with over_http(auth=True, limits=limits) as target, target.growing_less_than(40 * MB):
        [busy], before = keep_open(target, call("wait"), 1, POLITE), target.descriptors()
        for _ in range(200):
            target.connect().sendall(sent)
        assert target.serves()
        assert target.descriptors() <= before + 50
        target.use("release")
        read_through(busy, b'"result"')


@pytest.mark.parametrize("kind", ["call", "subscription", "stream", "body"])
def test_busy_connections(kind):
    def occupy():
        if kind == "stream":
            return post(target.url, None, open_session(target.url, headers=GREEDY), "GET")
        message = listen() if kind == "subscription" else call("wait")
        return target.begin(message, withheld=int(kind == "body"), headers=GREEDY)

    with over_http(auth=True, limits={"max_connections": 20}) as target, target.growing_less_than(40 * MB):
        held = [occupy() for _ in range(30)]
        target.come_to_rest()
        assert_overloaded(post(target.url, call("add", {"a": 1, "b": 2}), GREEDY), "max_connections")
        assert target.serves()
        for connection in held:
            connection.close()


def test_sessions():
    with over_http(auth=True, limits={"max_sessions": 20}) as target, target.growing_less_than(40 * MB):
        streams = [post(target.url, None, open_session(target.url, headers=GREEDY), "GET") for _ in range(30)]
        assert [stream.status for stream in streams] == [200] * 18 + [503] * 12
        streams.append(post(target.url, None, open_session(target.url, headers=POLITE), "GET"))
        assert streams[-1].status == 200
        for stream in streams:
            stream.close()


def test_events_that_are_kept_for_replay():
    def chatter(session, count):
        message = older(
            "tools/call", name="chatter", arguments={"count": count, "size": 1000}, _meta={"progressToken": 1}
        )
        return post(target.url, message, session).body()

    with over_http(auth=True, limits={"max_replay_bytes": 50_000}) as target, target.growing_less_than(40 * MB):
        polite = open_session(target.url, headers=POLITE)
        first_id = re.search(rb"^id: (.*)", chatter(polite, 2), re.M)[1].decode()
        chatter(open_session(target.url, headers=GREEDY), 200)
        assert b'"text":"done"' in post(target.url, None, polite | {"last-event-id": first_id}, "GET").body()
