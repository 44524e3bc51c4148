"""The client follows a task to its end."""

import asyncio
import contextlib
import threading
import time

import pytest

from ferrule import Client, ClientError, ClientTimeout, Context, McpError, Server
from support import PATIENCE, tries_until
from support.client import Mock, in_turn, said


@pytest.fixture(params=["memory", "http"])
def desk(request):
    server = Server("desk")
    server.go, server.started, server.cancelled = threading.Event(), threading.Event(), threading.Event()

    @server.tool(task=True)
    def greet(ctx: Context) -> dict[str, str]:
        server.go.wait(PATIENCE)
        return {"name": ctx.elicit("Who?", str).data, "reply": ctx.sample("Why?").text}

    @server.tool(task=True)
    async def endless():
        server.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            server.cancelled.set()

    with server.start_http(port=0) if request.param == "http" else contextlib.nullcontext() as http:
        yield server, http.url if http else server


def test_a_task_asks_through_the_same_callbacks_and_gives_its_result(desk):
    server, target = desk
    with Client(target, on_elicit=lambda _: {"value": "Ada"}, on_sample=lambda _: "Because") as client:
        # Only a task has a status, so the tool goes on only if the call became one.
        result = client.call_tool("greet", on_status=lambda _: server.go.set())
    assert (result.structured_content, server.go.is_set()) == ({"name": "Ada", "reply": "Because"}, True)


def test_giving_up_on_the_call_cancels_the_task(desk):
    server, target = desk
    statuses = []
    with Client(target) as client:
        # A client can cancel only a task that it has heard of.
        for _ in tries_until(lambda: statuses and server.started.is_set()):
            statuses.clear()
            server.started.clear()
            with pytest.raises(ClientTimeout):
                client.call_tool("endless", timeout=0.5, on_status=statuses.append)
        assert server.cancelled.wait(PATIENCE)


def task(status, **more):
    return {"taskId": "t 1", "status": status, "pollIntervalMs": 10, **more}


def following(*states):
    created = {"resultType": "task", **task("working")}
    return Mock({"tools/call": created, "tasks/get": in_turn(*states), "tasks/update": {}, "tasks/cancel": {}})


def test_each_question_is_answered_once_and_each_status_is_told_once():
    asking = task("input_required", inputRequests={"k": {"method": "roots/list"}}, statusMessage="waiting")
    heard = []
    with following(asking, asking, task("completed", result=said("ok"))) as mock, Client(mock.url, roots=[]) as client:
        assert client.call_tool("work", on_status=heard.append).text == "ok"
    assert heard == ["working", "waiting"]
    assert mock.methods()[3:] == ["tasks/get", "tasks/update", "tasks/get", "tasks/get"]
    assert mock.seen[4].params["inputResponses"] == {"k": {"roots": []}}
    assert {exchange.headers["mcp-name"] for exchange in mock.seen[3:]} == {"t 1"}


def test_a_task_may_outlast_the_clients_timeout_and_is_polled_at_its_own_pace():
    mock = following(task("working", pollIntervalMs=1100), task("completed", result=said("ok")))
    started = time.monotonic()
    with mock, Client(mock.url, timeout=1) as client:
        assert client.call_tool("work").text == "ok"
    assert time.monotonic() - started > 1.1


@pytest.mark.parametrize(
    ("state", "kind", "message", "is_cancelled"),
    [
        (task("failed", error={"code": -32603, "message": "disk full"}), McpError, "disk full", False),
        (task("cancelled", statusMessage="by an admin"), ClientError, 'cancelled: "by an admin"', False),
        (task("failed", error={"code": -32020, "message": "mismatch"}), McpError, "mismatch", False),
        (task("completed"), ClientError, "has no result", False),
        (lambda exchange: exchange.rfile.read() and None, ClientTimeout, "tasks/get within 1 s", True),
        (task("input_required", inputRequests={"k": {"method": "roots/list"}}), ClientError, "does not offer", True),
    ],
)
def test_a_task_that_gives_no_result_is_an_error(state, kind, message, is_cancelled):
    with following(state) as mock, Client(mock.url, timeout=1) as client, pytest.raises(kind, match=message):
        client.call_tool("work")
    assert (mock.methods().count("tools/call"), "tasks/cancel" in mock.methods()) == (1, is_cancelled)


@pytest.mark.parametrize(
    "failure",
    [
        lambda exchange: exchange.send(502),
        lambda exchange: exchange.refuse(200, -32603),
        lambda exchange: exchange.refuse(429, -32600, data={"retryAfter": 0.01}),
        lambda exchange: None,
    ],
    ids=["gateway", "store", "rate", "hang-up"],
)
def test_a_task_outlives_failed_requests_about_it(failure):
    asking = task("input_required", inputRequests={"k": {"method": "roots/list"}})
    mock = following(failure, failure, asking, task("completed", result=said("ok")))
    mock.script["tasks/update"] = in_turn(failure, {})
    with mock, Client(mock.url, roots=[]) as client:
        assert client.call_tool("work").text == "ok"
    assert mock.methods()[3:] == ["tasks/get"] * 3 + ["tasks/update"] * 2 + ["tasks/get"]


@pytest.mark.parametrize(("status", "kind", "is_retried"), [(502, ClientTimeout, True), (401, ClientError, False)])
def test_a_task_that_stays_out_of_reach_is_named_with_the_cause(status, kind, is_retried):
    mock = following(lambda exchange: exchange.send(status))
    with mock, Client(mock.url, timeout=1) as client, pytest.raises(kind, match=f'HTTP {status}.*task "t 1"'):
        client.call_tool("work")
    assert (mock.methods().count("tasks/get") > 1) == is_retried
