"""OpenTelemetry spans. A tracer provider can be set once, so each test has a process of its own."""

import json
import subprocess

from support import PATIENCE, call, headers_for, request, script

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CONTINUING = {"traceparent": f"00-{TRACE}-{PARENT}-01", "baggage": "plan=gold"}

APP = """
import asyncio, json, sys
from ferrule import McpError, Server, ToolError
from opentelemetry import baggage, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

def lifespan(server):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    yield

spans, server, given = InMemorySpanExporter(), Server("desk", lifespan=lifespan), json.load(sys.stdin)

@server.tool
def plain(secret: str = ""):
    trace.get_tracer("app").start_span(f"query for {baggage.get_baggage('plan')}").end()

@server.tool
async def awaited(secret: str = ""):
    await asyncio.sleep(0)
    plain()

@server.tool
def fail(how: int):
    raise [ToolError("no"), McpError(4001, "no"), KeyError("no")][how]

server.register_tool(lambda secret: awaited(), name="deferred")
server.register_resource(lambda id: id, "ticket://{id}")
server.register_prompt(lambda: "Hello", name="greet")
"""
HANDLE = "[server.handle(message) for message in given]"


def spans_of(folder, given, action=HANDLE):
    source = f"{APP}{action}\nprint(json.dumps([json.loads(s.to_json()) for s in spans.get_finished_spans()]))"
    done = subprocess.run(script(folder, source), input=json.dumps(given), text=True, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_spans_continue_the_clients_trace_and_surround_the_handler(tmp_path):
    tools = ["plain", "awaited", "deferred"]
    spans = spans_of(tmp_path, [call(tool, {"secret": "hunter2"}, id=9, meta=CONTINUING) for tool in tools])
    for tool, inner, outer in zip(tools, spans[::2], spans[1::2], strict=True):
        assert (outer["name"], outer["kind"]) == (f"tools/call {tool}", "SpanKind.SERVER")
        assert (outer["context"]["trace_id"], outer["parent_id"]) == (f"0x{TRACE}", f"0x{PARENT}")
        assert (inner["name"], inner["parent_id"]) == ("query for gold", outer["context"]["span_id"])
        assert outer["attributes"] == {
            "mcp.method.name": "tools/call",
            "jsonrpc.request.id": "9",
            "gen_ai.tool.name": tool,
            "gen_ai.operation.name": "execute_tool",
            "mcp.protocol.version": "2026-07-28",
        }
    assert "hunter2" not in json.dumps(spans)


def test_other_kinds_failures_and_bad_parents(tmp_path):
    messages = [
        request("resources/read", uri="ticket://7", meta={"traceparent": 7}),
        request("prompts/get", name="greet", meta={"traceparent": "nonsense"}),
        *[call("fail", {"how": how}) for how in range(3)],
    ]
    spans = spans_of(tmp_path, messages)
    assert [
        (s["name"], s["parent_id"], s["status"]["status_code"], s["attributes"].get("error.type")) for s in spans
    ] == [
        ("resources/read", None, "UNSET", None),
        ("prompts/get greet", None, "UNSET", None),
        ("tools/call fail", None, "ERROR", "tool_error"),
        ("tools/call fail", None, "ERROR", "4001"),
        ("tools/call fail", None, "ERROR", "KeyError"),
    ]
    assert spans[0]["attributes"]["mcp.resource.uri"] == "ticket://7"


def test_failures_that_the_core_decides_show_in_the_span(tmp_path):
    action = """
import time

@server.tool(timeout=0.5)
async def slow():
    await asyncio.sleep(60)

server.register_tool(lambda: {"a": 1}, name="misfit", output_schema={"type": "object", "required": ["b"]})
server.register_resource(lambda: None, "ticket://gone/")
server.register_prompt(lambda: {"messages": [{"content": {"type": "wrong"}}]}, name="broken")
for count, message in enumerate(given, 1):
    server.handle(message)
    while len(spans.get_finished_spans()) < count:
        time.sleep(0.01)
"""
    messages = [
        call("misfit"),
        call("slow"),
        call("fail", {"how": "many"}, meta=CONTINUING),
        request("prompts/get", name="broken"),
        request("resources/read", uri="ticket://gone/"),
    ]
    spans = spans_of(tmp_path, messages, action)
    names = ["error.type", "rpc.response.status_code"]
    assert [(s["name"], s["status"]["status_code"], *map(s["attributes"].get, names)) for s in spans] == [
        ("tools/call misfit", "ERROR", "tool_error", None),
        ("tools/call slow", "ERROR", "timeout", None),
        ("tools/call fail", "ERROR", "tool_error", None),
        ("prompts/get broken", "ERROR", "-32603", "-32603"),
        ("resources/read", "UNSET", None, "-32602"),
    ]
    assert spans[2]["parent_id"] == f"0x{PARENT}"


def test_the_clients_span_is_the_parent_of_the_servers(tmp_path):
    action = """
from ferrule import Client
with server.start_http(port=0) as http, Client(http.url, mode="2025-06-18") as client:
    client.call_tool("fail", {"how": 0})
"""
    served, sent = spans_of(tmp_path, [], action)
    assert (sent["kind"], served["parent_id"]) == ("SpanKind.CLIENT", sent["context"]["span_id"])
    wanted = {"mcp.protocol.version": "2025-06-18", "network.transport": "tcp", "error.type": "tool_error"}
    for span in (served, sent):
        assert span["name"] == "tools/call fail" and span["attributes"].items() >= wanted.items()


def test_the_hosts_span_is_the_parent_or_else_a_link(tmp_path):
    action = """
from contextlib import nullcontext
from starlette.testclient import TestClient
whole = Server("whole")
whole.include(server, "desk")
inner = whole.asgi_app()

@whole.middleware
async def cache(call, next):
    return "cached"

async def app(scope, receive, send):
    with trace.get_tracer("app").start_as_current_span("http") if scope["type"] == "http" else nullcontext():
        await inner(scope, receive, send)

with TestClient(app) as client:
    [client.post("/mcp", json=message, headers=headers) for message, headers in given]
"""
    messages = [call("desk_plain"), call("desk_plain", meta=CONTINUING)]
    alone, first, continued, second = spans_of(tmp_path, [[m, headers_for(m)] for m in messages], action)
    assert (alone["name"], alone["parent_id"], alone["links"]) == (
        "tools/call desk_plain",
        first["context"]["span_id"],
        [],
    )
    assert continued["parent_id"] == f"0x{PARENT}"
    assert [link["context"]["span_id"] for link in continued["links"]] == [second["context"]["span_id"]]


def test_a_direct_call_joins_its_callers_span_and_a_listener_forgets_the_one_that_started_it(tmp_path):
    action = """
import httpx2
server.handle(given[0])
with trace.get_tracer("app").start_as_current_span("caller"):
    server.handle(given[0])
    server.close()
    http = server.start_http(port=0)
with http:
    httpx2.post(http.url, json=given[0], headers=given[1])
"""
    message = request("prompts/get", name="greet")
    first, joined, caller, served = spans_of(tmp_path, [message, headers_for(message)], action)
    assert [span["parent_id"] for span in (first, joined, served)] == [None, caller["context"]["span_id"], None]


def test_a_program_that_uses_none_of_this_imports_none_of_it(tmp_path):
    source = """
import sys, ferrule
server = ferrule.Server("desk")
server.register_tool(lambda: "pong", name="ping")
print(server.call_tool("ping").text, {"asyncio", "opentelemetry", "starlette", "ferrule._web.asgi"} & set(sys.modules))
"""
    assert subprocess.check_output(script(tmp_path, source), timeout=PATIENCE) == b"pong set()\n"
