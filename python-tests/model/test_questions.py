"""Asking the client: by pausing, or by returning `InputRequired`, on both eras."""

import asyncio
import contextlib
import datetime
import threading
from typing import Literal

import pytest
from pydantic import BaseModel

from ferrule import Context, Elicit, InputRequired, ListRoots, McpError, Sample, Server
from support import (
    EVERYTHING,
    PATIENCE,
    call,
    initialize,
    notification,
    older,
    open_session,
    piped,
    post,
    request,
    text_of,
)


class Confirm(BaseModel):
    sure: bool


def accept(**content):
    return {"action": "accept", "content": content}


class Conversation:
    """One call, which looks the same from here on either era."""

    def __init__(self, pipe, era, method="tools/call", capabilities=EVERYTHING, **params):
        self.pipe, self.era, self.asked = pipe, era, []
        self.again = lambda **more: request(method, capabilities=capabilities, **params, **more)
        if era != "2026":
            pipe.ask(initialize(era, capabilities))
        self.latest = pipe.ask(self.again() if era == "2026" else older(method, **params))

    @property
    def question(self):
        if self.era != "2026":
            return self.latest
        [question] = self.latest["result"]["inputRequests"].values()
        return question

    def answer(self, response):
        if self.era == "2026":
            result = self.latest["result"]
            state = {"requestState": result["requestState"]} if "requestState" in result else {}
            self.sent = self.again(inputResponses=dict.fromkeys(result["inputRequests"], response), **state)
        else:
            self.sent = {"jsonrpc": "2.0", "id": self.latest["id"], "result": response}
        self.latest = self.pipe.ask(self.sent)
        return self.latest


eras = pytest.mark.parametrize("era", ["2026", "2025-11-25"])


def purging(kind="sync", **settings):
    """A server whose tool asks once, and a record of what the tool did."""
    server, did, ended = Server("desk", **settings), [], threading.Event()

    @contextlib.contextmanager
    def recorded():
        did.append("began")
        try:
            yield
        finally:
            did.append("ended")
            ended.set()

    def sync(ctx: Context, queue: str = "inbox"):
        with recorded():
            return repr(ctx.elicit("Sure?", Confirm))

    async def in_async(ctx: Context, queue: str = "inbox"):
        with recorded():
            return repr(await ctx.elicit("Sure?", Confirm))

    server.register_tool(sync if kind == "sync" else in_async, name="purge")
    return server, did, ended


kinds = pytest.mark.parametrize("kind", ["sync", "async"])


@eras
@kinds
@pytest.mark.parametrize(
    ("response", "seen"),
    [
        (accept(sure=True), "Answer(action='accept', data=Confirm(sure=True))"),
        (accept(sure="false"), "Answer(action='accept', data=Confirm(sure=False))"),
        ({"action": "decline", "content": {"sure": True}}, "Answer(action='decline', data=None)"),
        ({"action": "cancel"}, "Answer(action='cancel', data=None)"),
    ],
)
def test_the_function_is_paused_and_resumed(era, kind, response, seen):
    server, did, _ = purging(kind)
    with piped(server) as pipe:
        talk = Conversation(pipe, era, name="purge")
        assert talk.question["params"]["requestedSchema"]["properties"] == {
            "sure": {"type": "boolean", "title": "Sure"}
        }
        assert did == ["began"]
        assert text_of(talk.answer(response)) == seen
    assert did == ["began", "ended"]


@eras
@pytest.mark.parametrize("response", [accept(), accept(sure="perhaps"), {"action": "yes"}, {}])
def test_an_answer_that_does_not_fit_never_reaches_the_tool(era, response):
    server, did, _ = purging()
    with piped(server) as pipe:
        error = Conversation(pipe, era, name="purge").answer(response)["error"]
    assert "does not fit the question" in error["message"]
    assert did == ["began", "ended"]


def test_an_older_clients_error_is_no_answer():
    server, _, _ = purging()
    with piped(server) as pipe:
        question = Conversation(pipe, "2025-11-25", name="purge").question
        response = pipe.ask({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -1, "message": "Dismissed"}})
    assert "Dismissed" in response["error"]["message"]


@kinds
@pytest.mark.parametrize(
    ("era", "capabilities"),
    [("2026", {}), ("2026", {"elicitation": {"url": {}}}), ("2025-11-25", {}), ("2025-03-26", EVERYTHING)],
)
def test_a_question_that_the_client_cannot_take_fails_the_call(kind, era, capabilities):
    server, did, _ = purging(kind)
    with piped(server) as pipe:
        response = Conversation(pipe, era, capabilities=capabilities, name="purge").latest
    assert response["error"]["code"] == -32021 if era == "2026" else response["result"]["isError"]
    assert did == ["began", "ended"]


def test_a_host_that_takes_only_replies_cannot_ask_an_older_client():
    server, did, _ = purging()
    server.handle(initialize())
    assert "no stream" in server.handle(older("tools/call", name="purge"))["error"]["message"]
    assert did == ["began", "ended"]


def test_an_answer_is_used_once_and_only_for_its_own_call():
    server, did, _ = purging()
    with piped(server) as pipe:
        talk = Conversation(pipe, "2026", name="purge")
        state = talk.latest["result"]["requestState"]
        answers = {"answer": accept(sure=True)}
        moved = call("purge", {"queue": "other"}, requestState=state, inputResponses=answers)
        assert "not issued" in pipe.ask(moved)["error"]["message"]
        assert pipe.ask(talk.again(requestState=state))["result"]["inputRequests"] == {"answer": talk.question}
        assert "accept" in text_of(talk.answer(accept(sure=True)))
        assert "is gone" in pipe.ask(talk.sent)["error"]["message"]
    assert did == ["began", "ended"]


def test_an_answer_for_a_server_that_restarted_runs_nothing():
    (first, _, _), (second, did, _) = (purging(state_keys=[b"\xff" * 32]) for _ in range(2))
    state = first.handle(call("purge", capabilities=EVERYTHING))["result"]["requestState"]
    first.close()
    error = second.handle(call("purge", requestState=state, inputResponses={"answer": accept(sure=True)}))["error"]
    assert ("is gone" in error["message"], did) == (True, [])


def test_one_session_cannot_answer_anothers_question():
    server, _, _ = purging()
    with server.start_http(port=0) as http:
        asked, other = open_session(http.url), open_session(http.url)
        stream = post(http.url, older("tools/call", name="purge"), asked)
        id = stream.event()["id"]
        for session, response in ((other, accept(sure=True)), (asked, {"action": "decline"})):
            assert post(http.url, {"jsonrpc": "2.0", "id": id, "result": response}, session).status == 202
        assert "decline" in text_of(stream.event())


@eras
@kinds
def test_a_paused_call_expires_and_cleans_up(era, kind):
    server, did, ended = purging(kind, limits={"input_timeout": 0.2})
    with piped(server) as pipe:
        talk = Conversation(pipe, era, name="purge")
        assert ended.wait(PATIENCE)
        if era == "2026":
            assert "expired" in talk.answer(accept(sure=True))["error"]["message"]
        else:
            assert pipe.receive() == notification("notifications/cancelled", requestId=talk.question["id"])
            assert "input_timeout" in text_of(pipe.receive())
    assert did == ["began", "ended"]


@eras
@kinds
def test_a_stop_cancels_paused_calls(era, kind):
    server, did, ended = purging(kind)
    with piped(server) as pipe:
        Conversation(pipe, era, name="purge")
    assert ended.wait(PATIENCE) and did == ["began", "ended"]


def test_paused_calls_are_capped_and_leave_the_workers_free():
    server, _, _ = purging(max_workers=1, limits={"max_paused_calls": 3})
    server.register_tool(lambda: "free", name="other")
    with piped(server) as pipe:
        talks = [Conversation(pipe, "2026", name="purge") for _ in range(4)]
        assert "max_paused_calls" in talks.pop().latest["error"]["message"]
        assert text_of(pipe.ask(call("other"))) == "free"
        assert all("accept" in text_of(talk.answer(accept(sure=True))) for talk in talks)


@eras
def test_questions_asked_together_are_put_in_turn(server, era):
    @server.tool
    async def both(ctx: Context):
        first, second = await asyncio.gather(ctx.elicit("One?", int), ctx.elicit("Two?", ["a", "b"]))
        return [first.data, second.data]

    with piped(server) as pipe:
        talk = Conversation(pipe, era, name="both")
        talk.answer(accept(value=1))
        assert talk.question["params"]["requestedSchema"]["properties"]["value"]["enum"] == ["a", "b"]
        assert text_of(talk.answer(accept(value="b"))) == '[1,"b"]'


def test_the_result_of_a_tool_that_gave_up_waiting_is_kept(server):
    gave_up = threading.Event()

    @server.tool
    async def impatient(ctx: Context):
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(ctx.elicit("Sure?"), 0.01)
        gave_up.set()
        return "went on"

    with piped(server) as pipe:
        talk = Conversation(pipe, "2026", name="impatient")
        assert gave_up.wait(PATIENCE)
        assert text_of(talk.answer(accept())) == "went on"


@eras
def test_url_mode(server, era):
    @server.tool
    def pay(ctx: Context):
        return ctx.elicit("Pay here.", url="https://pay.example/1").action

    with piped(server) as pipe:
        talk = Conversation(pipe, era, name="pay")
        params = talk.question["params"]
        assert (params["mode"], params["url"], "elicitationId" in params) == (
            "url",
            "https://pay.example/1",
            era != "2026",
        )
        assert text_of(talk.answer({"action": "accept"})) == "accept"
        error = pipe.ask(call("pay", capabilities={"elicitation": {}}))["error"]
        assert error["data"]["requiredCapabilities"] == {"elicitation": {"url": {}}}


def test_a_form_is_flat():
    class Booking(BaseModel):
        day: datetime.date
        seat: Literal["aisle", "window"] | None = None

    class Nested(BaseModel):
        booking: Booking

    fields = Elicit("When?", Booking).to_wire()["params"]["requestedSchema"]["properties"]
    assert fields["seat"] == {"type": "string", "enum": ["aisle", "window"], "title": "Seat"}
    assert Elicit("When?", Booking).read(accept(day="2026-01-02")).data.day == datetime.date(2026, 1, 2)
    server = Server("desk", mask_errors=False)
    server.register_tool(lambda: InputRequired({"q": Elicit("When?", Nested)}), name="ask")
    assert 'form field "booking"' in text_of(server.handle(call("ask", capabilities=EVERYTHING)))


@pytest.mark.parametrize("mistake", ["no await", "truth"])
def test_a_slip_in_the_tool_does_not_read_as_consent(server, mistake):
    @server.tool
    async def purge(ctx: Context):
        answer = ctx.elicit("Sure?")
        if (await answer) if mistake == "truth" else answer:
            return "purged"
        return "kept"

    with piped(server) as pipe:
        talk = Conversation(pipe, "2026", name="purge")
        response = talk.answer({"action": "decline"}) if mistake == "truth" else talk.latest
    assert response["result"]["isError"] is True


def test_a_tool_can_go_on_without_a_capability(server):
    @server.tool
    def summarise(ctx: Context):
        try:
            return ctx.sample("Sum up.").text
        except McpError as error:
            return f"no model ({error.code})"

    assert server.call_tool("summarise").text == "no model (-32021)"


def test_the_wait_for_an_answer_is_not_part_of_the_timeout(server):
    @server.tool(timeout=0.5)
    def ask(ctx: Context):
        return ctx.elicit("Sure?").action

    server.register_tool(lambda: threading.Event().wait(1), name="stuck", timeout=0.6)
    with piped(server) as pipe:
        talk = Conversation(pipe, "2026", name="ask")
        assert "did not finish within 0.6 s" in text_of(pipe.ask(call("stuck")))
        assert text_of(talk.answer(accept())) == "accept"


@eras
@pytest.mark.parametrize(
    ("method", "params"),
    [("tools/call", {"name": "ask"}), ("prompts/get", {"name": "ask"}), ("resources/read", {"uri": "a://b"})],
)
def test_input_required_enters_the_handler_again(server, era, method, params):
    def ask(ctx: Context):
        if ctx.request_state is None:
            return InputRequired({"where": ListRoots()}, state={"secret": "hush"})
        if "where" in ctx.input_responses:
            return InputRequired(
                {"say": Sample("Hi")}, state=[ctx.request_state, ctx.input_responses["where"]["roots"]]
            )
        return f"{ctx.request_state} {ctx.input_responses['say']['content']['text']}"

    server.register_tool(ask), server.register_prompt(ask), server.register_resource(ask, "a://b")
    with piped(server) as pipe:
        talk = Conversation(pipe, era, method, **params)
        assert talk.question["method"] == "roots/list"
        assert "hush" not in str(talk.latest) and "ttlMs" not in str(talk.latest)
        talk.answer({"roots": []})
        final = talk.answer({"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hello"}})
    assert "[{'secret': 'hush'}, []] Hello" in str(final["result"])


def test_an_older_client_is_asked_for_ten_rounds_at_most(server):
    server.register_tool(lambda: InputRequired({"where": ListRoots()}), name="endless")
    with piped(server) as pipe:
        talk = Conversation(pipe, "2025-11-25", name="endless")
        responses = [talk.answer({"roots": []}) for _ in range(10)]
    assert [response.get("method") for response in responses] == ["roots/list"] * 9 + [None]
    assert "10 rounds" in text_of(responses[-1])


def test_keys_can_be_rotated():
    def stateful(*keys):
        def ask(ctx: Context):
            return ctx.request_state or InputRequired(state="kept")

        server = Server("desk", state_keys=keys)
        server.register_tool(ask)
        return server

    old, new = "o" * 32, "n" * 32
    retry = call("ask", requestState=stateful(old).handle(call("ask"))["result"]["requestState"])
    assert text_of(stateful(new, old).handle(retry)) == "kept"
    assert stateful(new).handle(retry)["error"]["code"] == -32602


def test_an_abandoned_question_is_withdrawn_and_the_timeout_runs_again(server):
    @server.tool(timeout=0.5)
    async def impatient(ctx: Context):
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(ctx.elicit("Sure?"), 0.2)
        await asyncio.Event().wait()

    with piped(server) as pipe:
        talk = Conversation(pipe, "2025-11-25", name="impatient")
        assert pipe.receive() == notification("notifications/cancelled", requestId=talk.question["id"])
        assert "did not finish within 0.5 s" in text_of(pipe.receive())


def test_an_abandoned_question_does_not_hold_up_the_next(server):
    @server.tool
    async def impatient(ctx: Context):
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(ctx.elicit("First?"), 0.2)
        return (await ctx.elicit("Second?", [1, 2])).data + 10

    with piped(server) as pipe:
        talk = Conversation(pipe, "2025-11-25", name="impatient")
        assert pipe.receive() == notification("notifications/cancelled", requestId=talk.question["id"])
        talk.latest = pipe.receive()
        assert talk.question["params"]["requestedSchema"]["properties"]["value"]["enum"] == ["1", "2"]
        assert text_of(talk.answer(accept(value="2"))) == "12"


@eras
def test_state_keeps_every_digit(server, era):
    @server.tool
    def ask(ctx: Context):
        return ctx.request_state or InputRequired({"where": ListRoots()}, state=[10**30 + 1])

    with piped(server) as pipe:
        assert text_of(Conversation(pipe, era, name="ask").answer({"roots": []})) == f"[{10**30 + 1}]"
