"""Where and how Python handlers run."""

import asyncio
import contextlib
import contextvars
import threading

import pytest

from ferrule import Context, Server
from support import PATIENCE, call, piped, post, text_of, tries_until

variable = contextvars.ContextVar("variable", default="unset")


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_each_call_has_its_own_copy_of_the_context_variables(kind):
    def sync():
        before = variable.get()
        variable.set("leaked")
        return before

    async def in_async():
        return sync()

    def serve():
        variable.set("from the start")
        server = Server("desk", max_workers=1)
        server.register_tool(sync if kind == "sync" else in_async, name="swap")
        return [server.call_tool("swap").text for _ in range(3)]

    assert contextvars.copy_context().run(serve) == ["from the start"] * 3


def test_sync_tools_run_side_by_side(server):
    together = threading.Barrier(10)
    server.register_tool(lambda: together.wait(PATIENCE), name="meet")
    with piped(server) as pipe:
        for _ in range(10):
            pipe.send(call("meet"))
        assert sorted(int(text_of(pipe.receive())) for _ in range(10)) == list(range(10))


def test_a_timeout_answers_and_cancels(server):
    started, cancelled = threading.Event(), threading.Event()

    @server.tool(timeout=0.05)
    async def endless():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    for _ in tries_until(started.is_set):
        result = server.call_tool("endless")
        assert (result.is_error, result.text) == (True, "The tool did not finish within 0.05 s (timeout)")
    assert cancelled.wait(PATIENCE)


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_the_lifespan_is_open_once_for_all_transports(kind):
    events = []

    @contextlib.contextmanager
    def sync(server):
        events.append(f"open {server.name}")
        yield {"db": 1}
        events.append("close")

    @contextlib.asynccontextmanager
    async def in_async(server):
        with sync(server) as value:
            yield value

    server = Server("desk", lifespan=sync if kind == "sync" else in_async)

    @server.tool
    def shared(ctx: Context):
        return ctx.lifespan_context

    for _ in range(2):
        with server.start_http(port=0) as http, piped(server) as pipe:
            assert text_of(post(http.url, call("shared")).json()) == text_of(pipe.ask(call("shared"))) == '{"db":1}'
    assert events == ["open desk", "close"] * 2


def test_in_async_code_everything_is_awaited_and_runs_on_the_callers_loop(server):
    @server.tool
    async def loop_id():
        return id(asyncio.get_running_loop())

    async def main():
        ours = str(id(asyncio.get_running_loop()))
        assert (await server.call_tool("loop_id")).text == ours
        assert text_of(await server.handle_async(call("loop_id"))) == ours
        assert [tool["name"] for tool in await server.list_tools()] == ["add", "loop_id"]
        async with server.start_http(port=0) as http:
            assert text_of(await asyncio.to_thread(lambda: post(http.url, call("loop_id")).json())) == ours

    for _ in range(2):
        asyncio.run(main())


def test_a_tool_that_is_removed_in_mid_call_still_answers(server):
    @server.tool
    def once():
        return server.remove_tool("once")

    assert server.call_tool("once").text == "true"
    assert server.find_tool("once") is None


def test_a_tool_can_call_another():
    server = Server("desk", max_workers=1)
    server.register_tool(lambda: "inner", name="inner")
    server.register_tool(lambda: server.call_tool("inner"), name="outer")
    assert server.call_tool("outer").text == "inner"


def test_anything_can_be_logged(server, caplog):
    @server.tool
    def careful(ctx: Context):
        ctx.error(KeyError("id"))
        ctx.warning({"loss": float("nan")})
        return "went on"

    assert server.call_tool("careful").text == "went on"
    assert "KeyError('id')" in caplog.text


def test_a_direct_call_can_be_a_task_and_is_cancelled_as_one():
    server = Server("test")

    async def main():
        began, ended = asyncio.Event(), asyncio.Event()

        @server.tool
        async def wait(forever: bool) -> str:
            if forever:
                began.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    ended.set()
            return "done"

        assert (await asyncio.create_task(server.call_tool("wait", {"forever": False}))).text == "done"
        started, unstarted = (asyncio.create_task(server.call_tool("wait", {"forever": True})) for _ in range(2))
        assert "pending" in repr(unstarted)
        unstarted.cancel()
        await began.wait()
        assert "pending" in repr(started)
        started.cancel()
        await asyncio.wait([started, unstarted])
        await ended.wait()
        assert started.cancelled() and unstarted.cancelled()
        with pytest.raises(TypeError, match="must be awaited"):
            bool(server.call_tool("wait", {"forever": False}))
        server.close()

    asyncio.run(main())
