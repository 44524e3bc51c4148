"""`ferrule.Client` against Ferrule's own server, in memory and over HTTP, in both eras."""

import asyncio
import contextlib
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from ferrule import (
    Answer,
    Change,
    Client,
    ClientError,
    ClientTimeout,
    Context,
    Elicit,
    InputRequired,
    LogMessage,
    McpError,
    Message,
    Server,
    Text,
    ToolError,
)
from support import LATEST, OLDER, PATIENCE, QUICKSTART, ROOT, tries_until


@dataclass
class Order:
    dish: str
    count: int = 1


def build(**options):
    server = Server("desk", version="2", instructions="Be brief.", **options)
    server.started, server.cancelled = threading.Event(), threading.Event()

    @server.tool
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool
    def fail():
        raise ToolError("no stock")

    @server.tool
    def count(ctx: Context):
        for step in (1, 2):
            ctx.report_progress(step, 2, f"step {step}")
        ctx.debug("detail")
        ctx.log("warning", {"left": 0}, logger_name="stock")

    @server.tool
    async def hang():
        server.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            server.cancelled.set()

    @server.tool
    async def order(ctx: Context) -> str:
        answer = await ctx.elicit("What?", Order)
        return f"{answer.action} {answer.data}"

    @server.tool
    async def consult(ctx: Context) -> str:
        visit = await ctx.elicit("Sign in", url="https://example.com/login")
        reply = await ctx.sample("Why?", max_tokens=9, system_prompt="Guess.")
        return f"{visit.action} {reply.text} {[root.uri for root in await ctx.list_roots()]}"

    @server.tool
    def about(ctx: Context) -> dict:
        return {"meta": ctx.meta, "client": ctx.client_info}

    @server.resource("ticket://{id}")
    def ticket(id: int, ctx: Context):
        if id == 0 and not ctx.input_responses:
            return InputRequired({"sure": Elicit("Sure?")}, state="kept")
        return f"ticket {id} {ctx.request_state}"

    @server.prompt
    def triage(id: int, urgent: bool = False) -> str:
        return f"triage {id} {urgent}"

    @server.completion
    def complete(**_):
        return ["70", "71"]

    server.register_resource(lambda: b"\0\xff", "file:///blob", name="blob")
    return server


@pytest.fixture(params=["memory-auto", "memory-legacy", "http-auto", "http-legacy"])
def desk(request):
    transport, mode = request.param.split("-")
    server = build(page_size=2)
    with server.start_http(port=0) if transport == "http" else contextlib.nullcontext() as http:
        target = http.url if http else server
        yield SimpleNamespace(server=server, mode=mode, client=lambda **options: Client(target, mode=mode, **options))


def test_lists_span_pages_and_every_kind_of_thing_is_reached(desk):
    with desk.client() as client:
        assert client.protocol_version == (LATEST if desk.mode == "auto" else OLDER[-1])
        assert (client.server_info, client.instructions) == ({"name": "desk", "version": "2"}, "Be brief.")
        assert [tool["name"] for tool in client.list_tools()] == [tool["name"] for tool in desk.server.list_tools()]
        assert [item["uri"] for item in client.list_resources()] == ["file:///blob"]
        assert [item["uriTemplate"] for item in client.list_resource_templates()] == ["ticket://{id}"]
        assert [item["name"] for item in client.list_prompts()] == ["triage"]
        assert client.call_tool("add", {"a": 10**30, "b": 3}).structured_content == {"result": 10**30 + 3}
        assert client.read_resource("file:///blob").contents[0].data == b"\0\xff"
        assert client.get_prompt("triage", {"id": 7, "urgent": True}).text == "triage 7 True"
        assert client.complete("id", "7", prompt="triage") == ["70", "71"]
        assert len(client.request("tools/list")["tools"]) == 2


def test_a_failing_tool_is_a_result_and_a_protocol_error_is_raised(desk):
    with desk.client() as client:
        result = client.call_tool("fail")
        assert (result.is_error, result.text) == (True, "no stock")
        with pytest.raises(McpError, match="nope") as raised:
            client.call_tool("nope")
        assert raised.value.code == -32602


def test_progress_and_logs_reach_the_callers_own_thread(desk):
    heard = []

    def hear(*what):
        heard.append(what if threading.current_thread() is threading.main_thread() else "another thread")

    with desk.client(on_log=hear, log_level="info") as client:
        client.call_tool("count", on_progress=hear)
    assert heard == [(1, 2, "step 1"), (2, 2, "step 2"), (LogMessage("warning", {"left": 0}, "stock"),)]


def test_meta_is_passed_on_but_cannot_replace_the_envelope(desk):
    with desk.client(name="probe", version="3") as client:
        meta = {"acme/trace": 1, "io.modelcontextprotocol/protocolVersion": "1999"}
        seen = client.call_tool("about", meta=meta).structured_content
    assert (seen["meta"]["acme/trace"], seen["client"]) == (1, {"name": "probe", "version": "3"})


def test_one_callback_answers_forms_in_both_eras(desk):
    answers = [{"dish": "soup"}, Order("rice", 2), {"dish": "tea", "count": "3"}, False, None, Answer("cancel")]
    with desk.client(on_elicit=lambda question: answers.pop(0)) as client:
        assert [client.call_tool("order").text for _ in range(6)] == [
            "accept Order(dish='soup', count=1)",
            "accept Order(dish='rice', count=2)",
            "accept Order(dish='tea', count=3)",
            "decline None",
            "decline None",
            "cancel None",
        ]


def test_urls_sampling_and_roots_are_answered(desk, tmp_path):
    asked = []

    async def sample(question):
        asked.append((question.messages, question.options))
        return "Because"

    def visit(question):
        asked.append(question)
        return True

    with desk.client(on_elicit=visit, on_sample=sample, roots=[tmp_path]) as client:
        assert client.call_tool("consult").text == f"accept Because {[tmp_path.resolve().as_uri()]}"
        assert client.read_resource("ticket://0").text == "ticket 0 kept"
    assert asked[:2] == [
        Elicit("Sign in", url="https://example.com/login"),
        ([Message(Text("Why?"))], {"max_tokens": 9, "system_prompt": "Guess."}),
    ]


def test_a_callbacks_fault_is_raised_from_the_call_and_the_client_goes_on(desk):
    answers = [lambda: 1 / 0, lambda: {"count": "many"}]
    with desk.client(on_elicit=lambda _: answers.pop(0)()) as client:
        with pytest.raises(ZeroDivisionError):
            client.call_tool("order")
        with pytest.raises(ValueError, match=r"does not fit.*count"):
            client.call_tool("order")
        assert client.call_tool("add", {"a": 1, "b": 1}).text == "2"


def test_the_time_to_answer_does_not_count(desk):
    def ponder(_):
        time.sleep(1.1)
        return {"dish": "soup"}

    with desk.client(on_elicit=ponder) as client:
        assert client.call_tool("order", timeout=1).text.startswith("accept")


def test_a_timeout_cancels_the_call(desk):
    with desk.client() as client:
        for _ in tries_until(desk.server.started.is_set):
            with pytest.raises(ClientTimeout, match=r"did not finish tools/call within 0\.4 s"):
                client.call_tool("hang", timeout=0.4)
        assert desk.server.cancelled.wait(PATIENCE)
        assert client.call_tool("add", {"a": 1, "b": 1}).text == "2"


def test_cancelling_the_callers_task_cancels_the_call(desk):
    async def main():
        async with desk.client() as client:
            call = asyncio.create_task(client.call_tool("hang"))
            assert await asyncio.to_thread(desk.server.started.wait, PATIENCE)
            call.cancel()
            assert await asyncio.to_thread(desk.server.cancelled.wait, PATIENCE)

    asyncio.run(main())


def test_closing_ends_the_calls_that_are_left(desk):
    async def main():
        async with desk.client() as client:
            call = asyncio.create_task(client.call_tool("hang"))
            assert await asyncio.to_thread(desk.server.started.wait, PATIENCE)
        for late in (call, client.list_tools()):
            with pytest.raises(ClientError, match=r"closed|not open"):
                await late

    asyncio.run(main())
    assert desk.server.cancelled.wait(PATIENCE)


def test_tasks_and_threads_share_a_client(desk):
    async def main():
        async with desk.client(on_elicit=lambda _: {"dish": "soup"}) as client:
            calls = [client.call_tool("add", {"a": n, "b": n}) for n in range(30)]
            return await asyncio.gather(*calls, *(client.call_tool("order") for _ in range(5)))

    doubles = [str(2 * n) for n in range(30)]
    assert [result.text for result in asyncio.run(main())] == doubles + ["accept Order(dish='soup', count=1)"] * 5
    with desk.client() as client, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: client.call_tool("add", {"a": n, "b": n}).text, range(30))) == doubles


def test_a_subscription_gets_only_what_it_watches(desk):
    with desk.client() as client, client.listen("ticket://1", tools=True) as changes:
        assert (changes.tools, changes.prompts, changes.uris) == (True, False, ("ticket://1",))
        with client.listen("ticket://1", "ticket://2"):
            pass
        desk.server.remove_prompt("triage")
        for uri in ("ticket://2", "ticket://1"):
            desk.server.notify_resource_updated(uri)
        assert changes.next(PATIENCE) == Change("resource", "ticket://1")
        with pytest.raises(ClientTimeout):
            changes.next(0.01)
        desk.server.remove_tool("fail")
        assert next(changes) == Change("tools")


def test_a_subscription_outlasts_the_timeout_and_ends_with_the_server():
    server = build()

    async def main():
        async with contextlib.AsyncExitStack() as serving, contextlib.AsyncExitStack() as listening:
            http = await serving.enter_async_context(server.start_http(port=0))
            subscriptions = []
            for _ in tries_until(lambda: subscriptions):
                with contextlib.suppress(ClientTimeout):  # The timeout covers the handshake and the agreement too.
                    client = await listening.enter_async_context(Client(http.url, timeout=0.5))
                    subscriptions.append(await listening.enter_async_context(client.listen(tools=True)))
            await asyncio.sleep(0.6)
            server.remove_tool("fail")
            await serving.aclose()
            return [change async for change in subscriptions[0]]

    assert asyncio.run(main()) == [Change("tools")]


def test_a_changed_output_schema_is_noticed(desk):
    def add(a: int, b: int) -> list[int]:
        return [a, b]

    with desk.client() as client:
        assert client.call_tool("add", {"a": 1, "b": 2}).structured_content == {"result": 3}
        desk.server.remove_tool("add")
        desk.server.register_tool(add)
        assert client.call_tool("add", {"a": 1, "b": 2}).structured_content == {"result": [1, 2]}


@pytest.mark.parametrize("mode", [LATEST, *OLDER])
def test_any_revision_can_be_pinned_on_stdio(mode):
    with Client([sys.executable, QUICKSTART], mode=mode) as client:
        assert (client.protocol_version, client.call_tool("add", {"a": 2, "b": 3}).text) == (mode, "5")


def test_in_memory_the_lifespan_and_the_handlers_run_on_the_callers_loop():
    loops = []

    @contextlib.asynccontextmanager
    async def lifespan(_):
        loops.append(asyncio.get_running_loop())
        yield
        loops.append("ended")

    server = Server("s", lifespan=lifespan)

    @server.tool
    async def where():
        loops.append(asyncio.get_running_loop())

    async def main():
        async with Client(server) as client:
            await client.call_tool("where")
            with pytest.raises(RuntimeError, match="async with"), Client(server):
                pass
        assert loops == [asyncio.get_running_loop()] * 2 + ["ended"]

    asyncio.run(main())


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("python app.py", {}, "a command line as a list"),
        ("ftp://127.0.0.1/mcp", {}, "not an http"),
        ([], {}, "command is empty"),
        (["true"], {"token": "t"}, "only be sent to a URL"),
        (["true"], {"mode": "new"}, "mode: expected auto, modern, legacy, sse or one of 2026-07-28"),
        (["true"], {"timeout": 0}, "more than 0"),
        (Server("s"), {"cwd": "."}, "for a command line"),
    ],
)
def test_wrong_settings_are_named(target, options, message):
    with pytest.raises(ValueError, match=message), Client(target, **options):
        pass


def test_a_subscription_that_was_never_entered_says_so():
    with Client(build()) as client, pytest.raises(RuntimeError, match="with"):
        list(client.listen(tools=True))


def test_arguments_given_as_keywords_are_refused():
    with Client(build()) as client, pytest.raises(TypeError, match=r"'a'.*one dict"):
        client.call_tool("add", a=1)


def test_the_examples_in_the_testing_guide_pass(tmp_path):
    app, *tests = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/testing.md").read_text(), re.M | re.S)
    (tmp_path / "app.py").write_text(app)
    (tmp_path / "test_app.py").write_text("\n".join(tests))
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "= 6 passed in" in done.stdout
