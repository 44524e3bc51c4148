"""What an operator sees: probes, metrics, the audit line, and the log of refusals."""

import asyncio
import contextlib
import json
import logging
import subprocess
import threading

import pytest
from fastapi import FastAPI
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from ferrule import Auth, Principal, Server, ToolError
from support import PATIENCE, begin, call, eventually, headers_for, post, request, script
from support.auth import bearer
from support.tasks import Tasks

TOKENS = {"ada-token": Principal("ada", scopes=["admin"]), "bob-token": Principal("bob")}


def desk(**settings):
    server = Server("desk", **settings)
    server.entered = threading.Semaphore(0)

    @server.tool
    def divide(a: int, b: int) -> float:
        if b == 0:
            raise ToolError("not by zero")
        return a / b

    async def wait():
        server.entered.release()
        await asyncio.Event().wait()

    server.register_tool(wait)
    server.register_tool(wait, name="hurry", timeout=0.01)
    server.register_tool(wait, name="job", task=True)
    server.register_tool(lambda: "done", name="chore", task=True)
    server.register_tool(lambda: "gone", name="purge", scopes=["admin"])

    @server.resource("note://{name}")
    def note(name: str) -> str:
        return name

    return server


def samples(text, name, *labels):
    """The samples that are not zero, by the values of some labels."""
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {tuple(it.labels[label] for label in labels): it.value for it in found if it.name == name and it.value}


def outcomes(server):
    return samples(server.metrics(), "ferrule_calls_total", "name", "outcome")


def get(http, path, headers=None):
    return post(http.url.replace("/mcp", path), None, headers, "GET")


def test_calls_are_counted_by_entry_and_outcome():
    server = desk()
    with server.start_http(port=0) as http:
        for arguments in [{"a": 1, "b": 2}, {"a": 2, "b": 2}, {"a": 1, "b": 0}, {"a": "x"}]:
            post(http.url, call("divide", arguments)).body()
        for message in [call("hurry"), call("purge"), call("unknown"), request("resources/read", uri="note://a")]:
            post(http.url, message).body()
        tasks = Tasks(http.url)
        tasks.end(tasks.start("chore"))
        tasks.send("cancel", tasks.start("job"))
        with contextlib.closing(begin(http.url, call("wait"))):
            eventually(lambda: samples(server.metrics(), "ferrule_limit_used", "limit").get(("max_calls_in_flight",)))
        eventually(lambda: {("wait", "cancelled"), ("job", "cancelled"), ("chore", "ok")} <= outcomes(server).keys())
    assert outcomes(server) == {
        ("divide", "ok"): 2,
        ("divide", "error"): 1,
        ("divide", "invalid"): 1,
        ("hurry", "timeout"): 1,
        ("purge", "forbidden"): 1,
        ("note://{name}", "ok"): 1,
        ("chore", "ok"): 1,
        ("job", "cancelled"): 1,
        ("wait", "cancelled"): 1,
    }
    buckets = samples(server.metrics(), "ferrule_call_duration_seconds_bucket", "name", "le")
    assert (buckets["divide", "+Inf"], buckets["hurry", "+Inf"], buckets.get(("hurry", "0.005"))) == (3, 1, None)
    assert samples(server.metrics(), "ferrule_call_duration_seconds_sum", "name")["hurry",] >= 0.01


def test_an_includer_counts_for_itself_and_any_name_stays_a_label():
    inner, outer, name = Server("inner"), Server("outer"), 'a"b\\c} 1 é'
    inner.register_tool(lambda: "ok", name=name)
    outer.include(inner)
    outer.call_tool(name)
    outer.close()
    assert (outcomes(outer), outcomes(inner)) == ({(name, "ok"): 1}, {})


def test_metrics_are_off_by_default_and_show_no_more_than_the_token_may_see():
    server = desk(auth=Auth(tokens=TOKENS))
    with server.start_http(port=0) as plain, server.start_http(port=0, metrics_path="/metrics") as http:
        assert get(plain, "/metrics", bearer("ada-token")).status == 404
        refused = [{}, bearer("wrong"), bearer("ada-token") | {"host": "evil.example"}]
        assert [get(http, "/metrics", headers).status for headers in refused] == [401, 401, 403]
        ada, bob = (get(http, "/metrics", bearer(token)) for token in TOKENS)
        assert ada.headers["content-type"].startswith("text/plain; version=0.0.4")
        assert [(b"divide" in text, b"purge" in text) for text in (ada.body(), bob.body())] == [(1, 1), (1, 0)]


def test_overload_shows_in_readiness_the_metrics_and_one_line_of_the_log(caplog):
    server = desk(limits={"max_calls_in_flight": 1})
    with server.start_http(port=0) as http:
        assert get(http, "/health/ready").json() == {"status": "ok"}
        with contextlib.closing(begin(http.url, call("wait"))):
            assert server.entered.acquire(timeout=PATIENCE)
            assert {post(http.url, call("wait")).status for _ in range(20)} == {503}
            assert [get(http, path).status for path in ["/health", "/health/ready"]] == [200, 503]
            names = ["ferrule_limit_max", "ferrule_limit_used", "ferrule_limit_refusals_total"]
            assert [samples(server.metrics(), name, "limit")["max_calls_in_flight",] for name in names] == [1, 1, 20]
        eventually(lambda: get(http, "/health/ready").status == 200)
    assert outcomes(server)["wait", "overloaded"] == 20
    assert 1 <= caplog.text.count("max_calls_in_flight") <= 3


def test_a_mount_serves_probes_and_metrics_only_where_it_is_asked_to():
    plain, app, server = FastAPI(), FastAPI(), desk(auth=Auth(tokens=TOKENS), limits={"max_running_tasks": 0})
    desk().mount(plain)
    server.mount(app, health_path="/mcp/health", metrics_path="/mcp/metrics")
    with TestClient(plain) as client:
        assert {client.get(path).status_code for path in ["/health", "/health/ready", "/metrics"]} == {404}
    with TestClient(app) as client:
        paths = ["/mcp/health", "/mcp/health/ready", "/mcp/metrics"]
        assert [client.get(path).status_code for path in paths] == [200, 200, 401]
        message = call("job", capabilities={"extensions": {"io.modelcontextprotocol/tasks": {}}})
        reply = client.post("/mcp", json=message, headers=headers_for(message) | bearer("bob-token"))
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        text = client.get("/mcp/metrics", headers=bearer("bob-token")).text
        assert samples(text, "ferrule_calls_total", "name", "outcome") == {("job", "overloaded"): 1}


@pytest.mark.parametrize("audit", [True, False])
def test_the_audit_line_has_the_caller_and_no_argument_or_token(caplog, audit):
    caplog.set_level(logging.DEBUG)
    with desk(auth=Auth(tokens=TOKENS), audit=audit).start_http(port=0) as http:
        for message in [request("resources/read", uri="note://secret"), call("purge"), call("divide", {"a": "secret"})]:
            post(http.url, message, bearer("bob-token")).body()
    lines = [json.loads(record.message) for record in caplog.records if record.name == "ferrule.audit"]
    expected = [("note://{name}", "ok"), ("purge", "forbidden"), ("divide", "invalid")] if audit else []
    assert sorted((line["subject"], line["name"], line["outcome"]) for line in lines) == sorted(
        ("bob", *pair) for pair in expected
    )
    assert "secret" not in caplog.text
    assert "bob-token" not in caplog.text


def test_audit_lines_reach_standard_error_when_logging_is_not_set_up(tmp_path):
    source = "import ferrule\ns = ferrule.Server('desk', audit=True)\ns.register_tool(lambda: 1, name='one')\ns.run()"
    message = json.dumps(call("one"))
    done = subprocess.run(script(tmp_path, source), input=message, capture_output=True, text=True, timeout=PATIENCE)
    assert json.loads(done.stderr)["name"] == "one"
