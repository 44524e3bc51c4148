"""An older client comes back to a stream with `Last-Event-ID`."""

import json
import threading

import pytest

from ferrule import Client, Context, Server
from support import PATIENCE, eventually, older, open_session, post, text_of


def event(reply):
    """The id and the message of the next event."""
    fields = {}
    for line in reply.response:
        name, _, value = line.decode().rstrip("\n").partition(":")
        if name:
            fields[name] = value.strip()
        elif fields:
            return fields["id"], fields["data"] and json.loads(fields["data"])
    return None


def resume(url, session, last):
    return post(url, headers=session | {"last-event-id": last}, method="GET")


def counting(**limits):
    """A server whose tool reports once, waits for the first event, reports again and sets the second."""
    server, go_on, reported = Server("desk", limits=limits), threading.Event(), threading.Event()

    @server.tool
    def count(ctx: Context):
        ctx.report_progress(1)
        assert go_on.wait(PATIENCE)
        ctx.report_progress(2)
        reported.set()
        return "Counted."

    return server, go_on, reported


def count():
    return older("tools/call", name="count", _meta={"progressToken": 1})


@pytest.mark.parametrize("version", ["2025-03-26", "2025-11-25"])
@pytest.mark.parametrize("hangs_up", [True, False])
def test_a_call_goes_on_after_the_last_event_that_was_seen(version, hangs_up):
    server, go_on, reported = counting()
    with server.start_http(port=0) as http:
        session = open_session(http.url, version)
        first = post(http.url, count(), session)
        if version == "2025-11-25":
            assert event(first)[1] == ""
        seen, message = event(first)
        assert message["params"]["progress"] == 1
        if hangs_up:
            first.close()
            go_on.set()
            assert reported.wait(PATIENCE)
        second = resume(http.url, session, seen)
        go_on.set()
        assert event(second)[1]["params"]["progress"] == 2
        last, message = event(second)
        assert (text_of(message), event(second)) == ("Counted.", None)
        assert hangs_up or event(first) is None
        assert resume(http.url, session, last).status == 204
        assert resume(http.url, open_session(http.url), seen).status == 410


def test_a_change_during_a_gap_is_not_lost(server):
    with server.start_http(port=0) as http:
        session = open_session(http.url)
        first = post(http.url, headers=session, method="GET")
        server.register_tool(lambda: "", name="new")
        seen, _ = event(first)
        first.close()
        server.register_prompt(lambda: "", name="new")
        assert event(resume(http.url, session, seen))[1]["method"] == "notifications/prompts/list_changed"


@pytest.mark.parametrize("limits", [{"max_replay_bytes": 100}, {"replay_timeout": 0.05}])
def test_what_is_kept_is_bounded(limits):
    server, go_on, _ = counting(keep_alive=1, **limits)
    go_on.set()
    with server.start_http(port=0) as http:
        session = open_session(http.url)
        whole = post(http.url, count(), session)
        events = list(iter(lambda: event(whole), None))
        assert text_of(events[-1][1]) == "Counted."
        eventually(lambda: resume(http.url, session, events[0][0]).status == 410)


def test_an_id_that_is_not_ours_opens_a_new_stream(server):
    with server.start_http(port=0) as http:
        fresh = resume(http.url, open_session(http.url), "17")
        server.register_tool(lambda: "", name="new")
        assert event(fresh)[1]["method"] == "notifications/tools/list_changed"


@pytest.mark.parametrize("mode", ["2025-06-18", "2025-11-25", "2026-07-28", "sse"])
def test_a_handler_can_hang_up_without_harm_to_any_client(server, mode):
    @server.tool
    def long(ctx: Context):
        ctx.report_progress(1)
        ctx.close_stream()
        return ctx.elicit("Name?", str).data

    with (
        server.start_http(port=0, sse=True) as http,
        Client(http.url, mode=mode, on_elicit=lambda _: {"value": "Ada"}) as client,
    ):
        assert client.call_tool("long", on_progress=lambda *_: None).text == "Ada"
