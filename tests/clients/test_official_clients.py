"""The official Python and TypeScript clients, on every transport and in both eras."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client

from support import ROOT, http_process, node

COMMAND = [sys.executable, str(ROOT / "tests/clients/desk.py")]
EXPECTED = {
    "tools": ["add", "open_ticket", "interview", "interview_async"],
    "sum": {"result": 5},
    "ticket": {"id": 1, "tags": ["new"]},
    "refused": True,
    # The last figure is how often the function began.
    "interviews": ["Ada Hello file:///project 1"] * 2,
    "resources": ["notes://today"],
    "templates": ["ticket://{id}"],
    "read": ["Quiet.", "Ticket 7"],
    "prompts": ["triage"],
    "prompt": "Triage 7, calm.",
}


@pytest.fixture(params=["stdio", "http", "sse"])
def target(request):
    if request.param == "stdio":
        yield COMMAND
    else:
        with http_process(*COMMAND, f"--{request.param}") as url:
            yield [url]


async def elicit(context, params):
    return types.ElicitResult(action="accept", content={"value": "Ada"})


async def sample(context, params):
    return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(text="Hello"))


async def roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///project")])


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_python_client(target, mode, version):
    address = (
        StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ)) if target[1:] else target[0]
    )
    if target[0].endswith("/sse"):
        address, version = sse_client(address), "2025-11-25"
    callbacks = {"elicitation_callback": elicit, "sampling_callback": sample, "list_roots_callback": roots}

    async def use():
        async with Client(address, mode=mode, **callbacks) as client:
            assert client.protocol_version == version
            templates = (await client.list_resource_templates()).resource_templates
            return {
                "tools": [tool.name for tool in (await client.list_tools()).tools],
                "sum": (await client.call_tool("add", {"a": 2, "b": 3})).structured_content,
                "ticket": (await client.call_tool("open_ticket", {"id": 1, "tag": "new"})).structured_content,
                "refused": (await client.call_tool("add", {"a": "many", "b": 3})).is_error,
                "interviews": [(await client.call_tool(name, {})).content[0].text for name in EXPECTED["tools"][2:]],
                "resources": [str(resource.uri) for resource in (await client.list_resources()).resources],
                "templates": [template.uri_template for template in templates],
                "read": [(await client.read_resource(uri)).contents[0].text for uri in ("notes://today", "ticket://7")],
                "prompts": [prompt.name for prompt in (await client.list_prompts()).prompts],
                "prompt": (await client.get_prompt("triage", {"id": "7"})).messages[0].content.text,
            }

    assert asyncio.run(use()) == EXPECTED


@pytest.mark.parametrize("library", ["client", "sdk"])
def test_the_typescript_clients(target, library):
    printed = subprocess.check_output([node(), ROOT / "python-tests/node/client.js", library, *target], timeout=60)
    assert json.loads(printed) == EXPECTED
