"""Extensions of a server's own, and MCP Apps."""

import json
import subprocess
import sys

import pytest

from ferrule import Client, Context, EmbeddedResource, McpError, ResourceResult, Server, Text
from support import LATEST, OLDER, PATIENCE, call

ERAS = [LATEST, OLDER[-1]]
THING, APPS, TASKS = "com.example/thing", "io.modelcontextprotocol/ui", "io.modelcontextprotocol/tasks"
HOST = {APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}}
POLICY = {"ui": {"csp": {"connectDomains": ["https://api.example"]}}}


@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize("task", [False, True])
@pytest.mark.parametrize("padding", [0, 1000])
def test_a_handler_sees_the_extensions_that_both_sides_declare(mode, task, padding):
    server = Server("desk", extensions={THING: {"level": 2}, "com.example/ours": {}})

    @server.tool(task=task)
    def agreed(ctx: Context):
        return {name: settings for name, settings in ctx.extensions.items() if name != TASKS}

    declared = {"com.example/theirs": {"padding": "x" * padding}, THING: {"level": 1}}
    with Client(server, mode=mode, extensions=declared) as client:
        assert client.server_capabilities["extensions"][THING] == {"level": 2}
        assert client.call_tool("agreed").structured_content == {THING: {"level": 1}}


@pytest.mark.parametrize(
    "declared", [{"thing": {}}, {"com.example/": {}}, {"1st/thing": {}}, {THING: True}, {TASKS: {}}]
)
def test_a_wrong_declaration_is_refused(server, declared):
    with pytest.raises(ValueError, match="extension"):
        Server("desk", extensions=declared)
    with pytest.raises(ValueError, match="extension"):
        Client(server, extensions=declared).__enter__()


def test_an_extension_adds_methods_under_the_protocols_prefixes(server):
    part = Server("part", extensions={THING: {}})
    part.register_method(lambda: {"count": 1}, "tools/count", extension=THING)
    for name, extension in [("tools/sum", None), ("tools/list", THING), ("ping", THING), ("a/b", "com.example/no")]:
        with pytest.raises(ValueError, match=name):
            part.register_method(lambda: "", name, extension=extension)
    server.include(part)
    with Client(server) as client:
        assert (client.request("tools/count")["count"], client.server_capabilities["extensions"]) == (1, {THING: {}})


def test_a_client_can_do_without_tasks(server):
    server.register_tool(lambda: "done", name="long", task="required")
    with Client(server, tasks=False) as client, pytest.raises(McpError, match="supports tasks"):
        client.call_tool("long")


@pytest.mark.parametrize("mode", ERAS)
def test_a_tool_for_the_app_alone_is_listed_only_to_hosts_of_apps(mode):
    server = Server("desk")
    with Client(server, mode=mode) as client:
        assert "extensions" not in client.server_capabilities
    server.register_tool(lambda: "", name="show", app="ui://desk/board", meta={"ui": {"other": 1}})
    server.register_tool(lambda: "", name="refresh", app_only=True)
    with Client(server, mode=mode, extensions=HOST) as client:
        assert client.server_capabilities["extensions"] == {APPS: {}}
        assert [tool["_meta"] for tool in client.list_tools()] == [
            {"ui": {"other": 1, "resourceUri": "ui://desk/board"}, "ui/resourceUri": "ui://desk/board"},
            {"ui": {"visibility": ["app"]}},
        ]
    with Client(server, mode=mode) as client:
        assert [tool["name"] for tool in client.list_tools()] == ["show"]
    with pytest.raises(ValueError, match="ui://"):
        server.register_tool(lambda: "", name="wrong", app="board.html")


@pytest.mark.parametrize(
    ("returned", "own"),
    [
        ("<p>", {}),
        (b"<p>", {}),
        (Text("<p>", meta={"own": 1}), {"own": 1}),
        (EmbeddedResource("ui://desk/board", "<p>", meta={"own": 1}), {"own": 1}),
        (ResourceResult([EmbeddedResource("ui://desk/board", "<p>", meta={"ui": {}})]), {"ui": {}}),
    ],
)
def test_a_page_is_read_with_its_type_and_its_meta(server, returned, own):
    server.register_resource(lambda: returned, "ui://desk/board", meta=POLICY)
    with Client(server) as client:
        [page] = client.read_resource("ui://desk/board").contents
        assert (page.mime_type, page.meta) == ("text/html;profile=mcp-app", POLICY | own)
    with Client(server, mode="2025-03-26") as client:
        assert client.read_resource("ui://desk/board").contents[0].meta is None


def test_an_embedded_page_keeps_its_meta(server):
    server.register_tool(lambda: EmbeddedResource("ui://desk/board", "<p>", meta=POLICY), name="show")
    assert server.handle(call("show"))["result"]["content"][0]["resource"]["_meta"] == POLICY


def test_check_finds_a_link_to_a_page_that_cannot_be_shown(server):
    server.register_resource(lambda name: "<p>", "ui://good/{name}")
    server.register_resource(lambda: "<p>", "ui://plain", mime_type="text/html")
    for name, page in {"good": "ui://good/page", "missing": "ui://missing", "plain": "ui://plain"}.items():
        server.register_tool(lambda: "", name=name, app=page, app_only=name == "missing")
    with server.start_http(port=0) as http:
        command = [sys.executable, "-m", "ferrule", "check", "--json", http.url]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE)
    missing, plain = json.loads(done.stdout)["problems"]
    assert (done.returncode, missing["subject"], plain["subject"]) == (1, 'tool "missing"', 'tool "plain"')
    assert "cannot be read" in missing["problem"] and '"text/html"' in plain["problem"]
