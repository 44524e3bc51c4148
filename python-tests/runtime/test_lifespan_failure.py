"""A background task of the lifespan raises after the start."""

import asyncio
import contextlib
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from fastapi import FastAPI

from ferrule import Client, Context, McpError, Server
from support import PATIENCE, Pipe, call, eventually, post, request, text_of, tries_until
from support.asgi import hosted


@pytest.fixture(params=["asyncio", "anyio", "included"])
def failing(request):
    """A server, and an event that makes its background task raise, once."""
    if request.param == "asyncio" and not hasattr(asyncio, "TaskGroup"):
        pytest.skip("asyncio has no TaskGroup before Python 3.11")
    trigger = threading.Event()

    async def background():
        while not trigger.is_set():
            await asyncio.sleep(0.005)
        trigger.clear()
        raise LookupError("the queue is gone")

    async def with_asyncio(_):
        async with asyncio.TaskGroup() as group:
            task = group.create_task(background())
            yield
            task.cancel()

    async def with_anyio(_):
        async with anyio.create_task_group() as group:
            group.start_soon(background)
            yield
            group.cancel_scope.cancel()

    server = Server("desk", lifespan={"asyncio": with_asyncio, "anyio": with_anyio}.get(request.param))
    if request.param == "included":
        server.include(Server("part", lifespan=with_anyio))

    @server.tool
    def on_thread():
        return "fine"

    @server.tool
    async def on_loop():
        return "fine"

    return server, trigger


def test_run_drains_and_raises(failing):
    server, trigger = failing
    go_on = threading.Event()

    @server.tool
    async def slow(ctx: Context):
        await ctx.report_progress(0)
        await asyncio.to_thread(go_on.wait, PATIENCE)
        return "finished"

    (server_in, ours_out), (ours_in, server_out) = os.pipe(), os.pipe()
    pipe = Pipe(os.fdopen(ours_out, "wb"), os.fdopen(ours_in, "rb"))
    with ThreadPoolExecutor(1) as pool, io.FileIO(server_in), io.FileIO(server_out, "w"), contextlib.closing(pipe):
        running = pool.submit(server.run, stdin=server_in, stdout=server_out)
        pipe.ask(call("slow", meta={"progressToken": 1}))
        listening = pipe.ask(request("subscriptions/listen", notifications={}))
        assert listening["method"] == "notifications/subscriptions/acknowledged"
        trigger.set()
        assert "result" in pipe.receive()  # The drain has begun, and ends the subscription.
        go_on.set()
        assert text_of(pipe.receive()) == "finished"
        assert "the queue is gone" in repr(running.exception(PATIENCE))


def test_a_listener_fails_calls_and_reports_itself_unhealthy(failing):
    server, trigger = failing
    with server.start_http(port=0) as http:
        health = http.url.replace("/mcp", "/health")
        assert post(health, method="GET").json() == {"status": "ok"}
        trigger.set()
        eventually(lambda: post(health, method="GET").status == 503)
        assert [post(http.url, call(tool)).json()["error"]["code"] for tool in ("on_thread", "on_loop")] == [-32603] * 2
    with server.start_http(port=0) as http:
        assert text_of(post(http.url, call("on_loop")).json()) == "fine"


@pytest.mark.parametrize("lifespan", ["on", "off"])
def test_a_mount_answers_503_until_its_application_starts_again(failing, lifespan, caplog):
    server, trigger = failing
    app = FastAPI()
    server.mount(app)
    for _ in range(2):
        with hosted(app, lifespan=lifespan) as base:
            assert text_of(post(f"{base}/mcp", call("on_loop")).json()) == "fine"
            trigger.set()
            eventually(lambda: post(f"{base}/mcp", call("on_thread")).status == 503)
            assert "has failed" in post(f"{base}/mcp", call("on_loop")).json()["error"]["message"]
    assert "the queue is gone" in caplog.text


def test_a_client_in_memory_is_not_left_waiting(failing):
    server, trigger = failing
    with Client(server) as client:
        trigger.set()
        for tool in ("on_thread", "on_loop"):
            with pytest.raises(McpError, match="has failed"):
                for _ in tries_until(lambda: False):
                    client.call_tool(tool)
