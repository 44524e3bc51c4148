"""Whatever a tool does, only its own call fails."""

import asyncio
import contextlib
import sys
import threading

import pytest
from mistreat import needs_proc, over_http, until

from ferrule import Server
from support import PATIENCE, Reply, begin, call, piped, post, request, text_of


def recurse():
    return recurse()


def holding_itself():
    items = []
    items.append(items)
    return items


def nested():
    value = []
    for _ in range(100_000):
        value = [value]
    return value


def raising(error):
    def misdeed():
        raise error()

    return misdeed


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit


MISDEEDS = {
    "exit": lambda: sys.exit(3),
    "interrupt": raising(KeyboardInterrupt),
    "cancelled": raising(asyncio.CancelledError),
    "generator_exit": raising(GeneratorExit),
    "stop_iteration": raising(StopIteration),
    "no_memory": raising(MemoryError),
    "unprintable": raising(Unprintable),
    "half_a_character": raising(lambda: ValueError("\ud800")),
    "recursion": recurse,
    "object": object,
    "cycle": holding_itself,
    "nested": nested,
    "nan": lambda: {"value": float("nan")},
}


@pytest.mark.parametrize("kind", ["def", "async"])
@pytest.mark.parametrize("name", MISDEEDS)
def test_the_call_fails_and_the_server_goes_on(name, kind):
    def plain(misbehave: bool):
        return MISDEEDS[name]() if misbehave else "fine"

    async def awaited(misbehave: bool):
        await asyncio.sleep(0)
        return plain(misbehave)

    server = Server("target", max_workers=1)
    server.register_tool(plain if kind == "def" else awaited, name="tool")
    with piped(server) as pipe:
        assert pipe.ask(call("tool", {"misbehave": True}))["result"]["isError"] is True
        assert text_of(pipe.ask(call("tool", {"misbehave": False}))) == "fine"


@needs_proc
def test_twenty_tools_that_block_for_ever_hold_up_neither_a_quick_one_nor_the_exit():
    with over_http() as target:
        for _ in range(20):
            target.begin(call("block"))
        until(lambda: target.use("count_blocked") == "20")
        assert target.serves()
        target.child.terminate()
        assert target.child.wait(30) == 1


@pytest.mark.parametrize("kind", ["def", "async"])
def test_a_tool_that_blocks_its_thread_does_not_keep_back_the_replies_before_it(kind):
    gates = {"first": threading.Event(), "last": threading.Event()}
    entered = threading.Event()

    def plain(gate: str = ""):
        entered.set()
        return "quick" if not gate else str(gates[gate].wait(2 * PATIENCE))

    async def awaited(gate: str = ""):
        return plain(gate)

    def send(**arguments):
        connection = begin(http.url, call("tool", arguments))
        # The core answers this by itself, and by then has queued the call before it.
        assert post(http.url, request("tools/list")).json()["result"]["tools"]
        return connection

    server = Server("target", max_workers=1)
    server.register_tool(plain if kind == "def" else awaited, name="tool")
    with server.start_http(port=0) as http, contextlib.ExitStack() as stack:
        stack.callback(gates["last"].set)
        first = send(gate="first")
        assert entered.wait(PATIENCE)
        quick, slow = [send() for _ in range(50)], [send(gate="last") for _ in range(2)]
        gates["first"].set()
        assert [answer(connection) for connection in [first, *quick]] == ["True"] + ["quick"] * 50
        gates["last"].set()
        assert [answer(connection) for connection in slow] == ["True"] * 2


def answer(connection):
    return text_of(Reply(connection, connection.getresponse()).json())
