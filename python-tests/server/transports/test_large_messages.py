"""Messages that are too large to parse on the I/O thread, or to write without blocking."""

import concurrent.futures
import json
import threading

import pytest

from ferrule import Client, Server
from support import PATIENCE, call, piped, post, text_of


@pytest.fixture
def server():
    server = Server("desk")

    @server.tool
    def count(rows: list[dict]) -> int:
        return len(rows)

    @server.tool
    def repeat(text: str, times: int) -> str:
        return text * times

    yield server
    server.close()


def rows(count, **more):
    row = {"name": "A customer's name", "email": "someone@example.com", "score": 0.5, "active": True}
    return [row | more | {"id": number} for number in range(count)]


def test_four_messages_of_ten_megabytes_are_served_at_once(server):
    message = call("count", {"rows": rows(10_000, note="x" * 900)})
    assert len(json.dumps(message)) > 10**7
    with server.start_http(port=0) as http, concurrent.futures.ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda _: text_of(post(http.url, message).json()), range(4))
        assert list(replies) == ["10000"] * 4


def test_a_huge_call_that_waits_does_not_keep_out_the_next(server):
    both = threading.Barrier(2)

    @server.tool
    def meet(text: str) -> int:
        return both.wait(PATIENCE)

    with server.start_http(port=0) as http, concurrent.futures.ThreadPoolExecutor(2) as threads:
        replies = threads.map(lambda _: text_of(post(http.url, call("meet", {"text": "x" * 5 * 10**6})).json()), "ab")
        assert sorted(replies) == ["0", "1"]


@pytest.mark.parametrize("mode", ["modern", "legacy"])
def test_a_large_message_is_served_and_refused_like_a_small_one(server, mode):
    with server.start_http(port=0) as http, Client(http.url, mode=mode) as client:
        assert client.call_tool("count", {"rows": rows(5000)}).text == "5000"
        assert "rows[5000]" in client.call_tool("count", {"rows": [*rows(5000), 7]}).text


def test_short_and_long_replies_to_lone_calls_arrive_whole_on_stdio(server):
    with piped(server) as pipe:
        for times in [1, 3000, 3900, 4096, 1, 70_000, 2, 500_000, 3]:
            assert text_of(pipe.ask(call("repeat", {"text": "x", "times": times}))) == "x" * times
