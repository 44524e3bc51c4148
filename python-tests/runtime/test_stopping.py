"""What becomes of a call that outlasts the grace of a stop."""

import signal

import pytest

from support import EVERYTHING, PATIENCE, Pipe, call, notification, process, request, script
from support.tasks import WITH_TASKS

APP = """
import asyncio, sys, time
from ferrule import Context, Server

def say(text):
    print(text, file=sys.stderr)

def lifespan(_):
    yield
    say("lifespan closed")

server = Server("app", lifespan=lifespan, limits={"shutdown_grace": 0.1})

def work(ctx: Context, step: float = 0.05, polls: bool = False, clean_up: float = 0):
    try:
        say("begun")
        for _ in range(round(600 / step)):
            if polls and ctx.cancelled:
                return say("noticed")
            time.sleep(step)
    finally:
        time.sleep(clean_up)
        time.sleep(0)
        say("unwound")

server.register_tool(work)
server.register_tool(work, name="as_task", task=True)

@server.tool
def ask(ctx: Context):
    try:
        ctx.elicit("Go on?")
    finally:
        say("unwound")

if "async" in sys.argv:
    @server.tool
    async def on_loop():
        try:
            say("begun")
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(1)
            say("unwound")

server.run()
"""


def begin(child, message):
    pipe = Pipe(child.stdin, child.stdout)
    pipe.send(message)
    assert child.stderr.readline() == b"begun\n"
    return pipe


def end_of(child):
    return child.wait(PATIENCE), child.stderr.read().decode()


@pytest.mark.parametrize("ending", ["SIGTERM", "end of input"])
@pytest.mark.parametrize("launcher", ["python", "python with a loop", "ferrule serve"])
def test_a_def_tool_unwinds_before_the_lifespan_ends_and_the_status_shows_it(tmp_path, launcher, ending):
    python, file = script(tmp_path, APP)
    commands = {"python": [file], "python with a loop": [file, "async"]}
    with process(python, *commands.get(launcher, ["-m", "ferrule", "serve", file])) as child:
        pipe = begin(child, call("work"))
        child.terminate() if ending == "SIGTERM" else pipe.close()
        status, log = end_of(child)
    assert (status, 'a call of "work" was cut short' in log, "Traceback" in log) == (1, True, False)
    assert log.index("unwound") < log.index("lifespan closed")


@pytest.mark.parametrize(
    "message",
    [call("work", {"polls": True, "clean_up": 2.5}), call("on_loop"), call("as_task", capabilities=WITH_TASKS)],
)
def test_other_kinds_of_call_clean_up_undisturbed(tmp_path, message):
    with process(*script(tmp_path, APP), "async") as child:
        begin(child, message).close()
        status, log = end_of(child)
    assert (status, f'a call of "{message["params"]["name"]}" was cut short' in log) == (1, True)
    assert log.index("unwound") < log.index("lifespan closed")


def test_a_call_that_waits_for_an_answer_counts(tmp_path):
    with process(*script(tmp_path, APP)) as child:
        pipe = Pipe(child.stdin, child.stdout)
        assert pipe.ask(call("ask", capabilities=EVERYTHING))["result"]["resultType"] == "input_required"
        pipe.close()
        status, log = end_of(child)
    assert (status, "unwound" in log, 'a call of "ask" was cut short' in log) == (1, True, True)


def test_a_tool_that_runs_on_after_its_client_cancelled_it_counts(tmp_path):
    with process(*script(tmp_path, APP)) as child:
        pipe = begin(child, call("work", id="long"))
        pipe.send(notification("notifications/cancelled", requestId="long"))
        pipe.ask(request("tools/list"))
        pipe.close()
        status, log = end_of(child)
    assert (status, "unwound" in log, "interrupting a handler" in log) == (1, True, True)


def test_the_process_waits_for_a_long_blocking_call_to_return(tmp_path):
    with process(*script(tmp_path, APP)) as child:
        begin(child, call("work", {"step": 6})).close()
        status, log = end_of(child)
    assert (status, "unwound" in log) == (1, True)


@pytest.mark.parametrize("signals", [[], [signal.SIGINT, signal.SIGTERM]])
def test_a_tool_that_never_returns_is_named_and_left(tmp_path, signals):
    with process(*script(tmp_path, APP)) as child:
        pipe = begin(child, call("work", {"step": 600}))
        if not signals:
            pipe.close()
        for number in signals:
            child.send_signal(number)
        status, log = end_of(child)
    assert (status, "lifespan closed" in log, "still running at" in log, " in work" in log) == (1, True, True, True)
