"""One client with several calls under way, on a transport where questions and logs do not name their call."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ferrule import Client, ClientTimeout, Context, McpError, Server
from support import PATIENCE, eventually, script

caller = contextvars.ContextVar("caller", default="nobody")
NAME = {"type": "object", "properties": {"name": {"type": "string"}}}


@pytest.fixture
def desk():
    server = Server("desk")
    server.waiting, server.released = threading.Event(), threading.Event()

    @server.tool
    def wait():
        server.waiting.set()
        return server.released.wait(PATIENCE)

    @server.tool
    async def ask(ctx: Context):
        await ctx.info("asking")
        return (await ctx.elicit("Who?", NAME)).data["name"]

    return server


def name_the_caller(_):
    return {"name": caller.get()}


def test_a_tasks_question_and_log_never_reach_another_task(desk):
    logged = []

    async def use(client, name, tool):
        caller.set(name)
        return (await client.call_tool(tool)).text

    async def main():
        options = {"on_elicit": name_the_caller, "on_log": lambda _: logged.append(caller.get())}
        async with Client(desk, mode="legacy", **options) as client:
            first = asyncio.create_task(use(client, "first", "wait"))
            assert await asyncio.to_thread(desk.waiting.wait, PATIENCE)
            shared = await asyncio.create_task(use(client, "second", "ask"))
            desk.released.set()
            await first
            return shared, await use(client, "alone", "ask")

    assert asyncio.run(main()) == ("nobody", "alone")
    assert sorted(logged) == ["alone", "nobody"]


def test_a_callbacks_fault_fails_only_the_call_that_asked(desk, caplog):
    with Client(desk, mode="legacy", on_elicit=lambda _: 1 / 0) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.call_tool, "wait")
        assert desk.waiting.wait(PATIENCE)
        with pytest.raises(McpError, match="could not answer"):
            client.call_tool("ask")
        desk.released.set()
        assert first.result().text == "true"
    eventually(lambda: "ZeroDivisionError" in caplog.text)


def test_questions_of_unknown_origin_are_answered_side_by_side(desk):
    both = threading.Barrier(2, timeout=PATIENCE)

    def answer(_):
        return {"name": str(both.wait())}

    with Client(desk, mode="legacy", on_elicit=answer) as client, ThreadPoolExecutor() as pool:
        pool.submit(client.call_tool, "wait")
        assert desk.waiting.wait(PATIENCE)
        names = {result.text for result in pool.map(client.call_tool, ["ask", "ask"])}
        desk.released.set()
    assert names == {"0", "1"}


ASKS_LATE = """
import json, sys

def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

for message in map(json.loads, sys.stdin):
    if message.get("method") == "initialize":
        info = {"name": "late", "version": "1"}
        say(id=message["id"], result={"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info})
    elif message.get("method") == "second":
        second = message["id"]
        form = {"type": "object", "properties": {"name": {"type": "string"}}}
        say(id="q", method="elicitation/create", params={"message": "For the first", "requestedSchema": form})
    elif message.get("id") == "q":
        say(id=second, result=message["result"]["content"])
"""


def test_the_question_of_a_cancelled_call_does_not_reach_the_next(tmp_path):
    def use(client):
        caller.set("second")
        return client.request("second")

    with Client(script(tmp_path, ASKS_LATE), mode="legacy", on_elicit=name_the_caller) as client:
        with pytest.raises(ClientTimeout):
            client.request("first", timeout=0.2)
        assert contextvars.copy_context().run(use, client) == {"name": "nobody"}
