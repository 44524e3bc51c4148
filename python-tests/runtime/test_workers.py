"""`max_workers` holds, whatever ran before."""

import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ferrule import Context, Server
from support import PATIENCE, call, eventually, initialize, older, piped, request, text_of
from support.tasks import WITH_TASKS


def counting(max_workers):
    """A server, and how many of its handlers were running as each began."""
    server, running, seen = Server("desk", max_workers=max_workers), [], []

    @server.tool
    def work():
        running.append(None)
        seen.append(len(running))
        time.sleep(0.005)
        running.pop()

    @server.tool
    def ask(ctx: Context):
        ctx.elicit("Go on?")
        work()

    @server.tool
    def nest():
        server.call_tool("work")
        work()

    return server, seen


def accept(question):
    return {"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {}}}


def send_all(pipe, messages):
    """Sends them together, and gives as many of the server's."""
    for message in messages:
        pipe.send(message)
    return [pipe.receive() for _ in messages]


@pytest.mark.parametrize("most", [1, 3])
def test_the_limit_holds_as_questions_are_answered_and_afterwards(most):
    server, seen = counting(most)
    with piped(server) as pipe:
        pipe.ask(initialize())
        questions = send_all(pipe, [older("tools/call", name="ask") for _ in range(8)])
        send_all(pipe, [accept(question) for question in questions])
        send_all(pipe, [older("tools/call", name="work") for _ in range(40)])
    assert (len(seen), max(seen) <= most) == (48, True)


@pytest.mark.parametrize(("tool", "steps"), [("work", 40), ("nest", 80)])
def test_the_limit_holds_for_direct_calls_from_many_threads(tool, steps):
    server, seen = counting(1)
    with ThreadPoolExecutor(8) as callers:
        list(callers.map(server.call_tool, [tool] * 40))
    server.close()
    assert seen == [1] * steps


def test_the_limit_holds_after_tasks():
    server, seen = counting(1)
    together = threading.Barrier(9)
    server.register_tool(lambda: together.wait(PATIENCE), name="meet", task=True)
    with piped(server) as pipe:
        started = send_all(pipe, [call("meet", capabilities=WITH_TASKS) for _ in range(8)])
        together.wait(PATIENCE)
        for reply in started:
            look = functools.partial(request, "tasks/get", capabilities=WITH_TASKS, taskId=reply["result"]["taskId"])
            eventually(lambda look=look: pipe.ask(look())["result"]["status"] == "completed")
        send_all(pipe, [call("work") for _ in range(40)])
    assert seen == [1] * 40


def test_a_paused_call_resumes_although_every_worker_waits_for_its_lock():
    server, lock, waiting = Server("desk", max_workers=2), threading.Lock(), threading.Semaphore(0)

    @server.tool
    def ask(ctx: Context):
        with lock:
            return ctx.elicit("Go on?").action

    @server.tool
    def read():
        waiting.release()
        with lock:
            return "read"

    with piped(server) as pipe:
        pipe.ask(initialize())
        question = pipe.ask(older("tools/call", name="ask"))
        for _ in range(2):
            pipe.send(older("tools/call", name="read"))
            assert waiting.acquire(timeout=PATIENCE)
        pipe.send(accept(question))
        assert sorted(text_of(pipe.receive()) for _ in range(3)) == ["accept", "read", "read"]


def test_a_tool_that_can_be_a_task_keeps_its_place_when_it_is_not_one():
    server, running, seen = Server("desk", max_workers=1), [], []

    @server.tool(task=True)
    def count() -> None:
        running.append(None)
        time.sleep(0.01)  # Gives another call the chance to overlap.
        seen.append(len(running))
        running.pop()

    with piped(server) as pipe:
        for _ in range(8):
            pipe.send(call("count"))
        for _ in range(8):
            pipe.receive()
    assert seen == [1] * 8
