"""Whatever one client does, memory stays bounded and the others are served."""

import contextlib
import http.client
import json
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from mistreat import MB, http_bytes, needs_proc, over_http, over_stdio, read_through, scaled, until

from support import PATIENCE, call, encoded, headers_for, initialize, older, open_session, post, request, text_of

pytestmark = needs_proc


def is_readable(connection):
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def listen(*uris):
    return request("subscriptions/listen", notifications={"resourceSubscriptions": uris})


def long_uris(count):
    return [f"note://{number:02000}" for number in range(count)]


@pytest.mark.parametrize("tool", ["fill", "fill_async"])
def test_a_stdio_client_stops_reading_with_5000_large_replies_due(tool):
    ids, size = range(5000), 100_000
    requests = b"\n".join(encoded(call(tool, {"size": size}, id=id)) for id in ids)
    with ThreadPoolExecutor() as pool, over_stdio() as target, target.growing_less_than(60 * MB):
        writing = pool.submit(target.send, requests)
        target.come_to_rest()
        assert not writing.done()
        replies = (target.receive() for _ in range(scaled(300, len(ids))))
        answered = {reply["id"] for reply in replies if len(text_of(reply)) == size}
        assert len(answered) == scaled(300, len(ids))


def test_a_stdio_client_stops_reading_while_large_results_are_being_made():
    with over_stdio(limits={"max_held_bytes": 5 * MB}) as target, target.growing_less_than(50 * MB):
        for _ in range(100):
            target.send(call("wait", {"size": MB}))
        until(lambda: target.use("count_blocked") == "100")
        target.send(call("release"))
        target.come_to_rest()
        # Longer than the server waits for a reader.
        with pytest.raises(subprocess.TimeoutExpired):
            target.child.wait(3)
        target.come_to_rest()
        errors = [reply["error"]["message"] for reply in (target.receive() for _ in range(101)) if "error" in reply]
        assert 50 < len(errors) < 96
        assert all("was dropped" in error and "max_held_bytes" in error for error in errors)


def test_a_stdio_client_that_reads_gets_every_large_result():
    with over_stdio(limits={"max_held_bytes": 4 * MB}) as target, target.growing_less_than(60 * MB):
        for _ in range(100):
            target.send(call("wait", {"size": MB}))
        until(lambda: target.use("count_blocked") == "100")
        target.send(call("release"))
        assert sorted(len(text_of(target.receive())) for _ in range(101)) == [0] + [MB] * 100


def test_a_small_batch_asks_for_large_results():
    batch = [older("tools/call", name="fill_async", arguments={"size": MB // 2}) for _ in range(200)]
    with over_http(limits={"max_held_bytes": 5 * MB}) as target, target.growing_less_than(50 * MB):
        session = open_session(target.url, "2025-03-26") | {"accept": "application/json"}
        replies = post(target.url, batch, session).json()
        dropped = [reply for reply in replies if "error" in reply and "max_held_bytes" in reply["error"]["message"]]
        assert (len(replies), len(dropped)) == (200, 190)


def test_calls_that_wait_for_a_slow_reader_outlast_the_end_of_input():
    with over_stdio(workers=1, limits={"max_queued_bytes": 1000, "shutdown_grace": 1}) as target:
        target.send(b"\n".join(encoded(call("fill", {"size": 100_000})) for _ in range(100)))
        target.child.stdin.close()
        with pytest.raises(subprocess.TimeoutExpired):
            target.child.wait(1.5)
        assert [len(text_of(json.loads(line))) for line in target.child.stdout] == [100_000] * 100


def test_a_client_stops_reading_a_stream_with_5000_large_messages_due():
    with over_http() as target, target.growing_less_than(40 * MB):
        slow = target.begin(call("chatter", {"count": scaled(600, 5000), "size": 100_000}, meta={"progressToken": 1}))
        until(lambda: target.use("count_blocked") == "1")
        assert target.serves()
        read_through(slow, b'"text":"done"')


def test_a_client_pipelines_5000_requests_and_reads_no_reply():
    with over_http() as target, target.growing_less_than(20 * MB):
        slow = target.connect()
        slow.settimeout(0.5)
        with contextlib.suppress(TimeoutError):
            slow.sendall(http_bytes(call("fill", {"size": 100_000})) * 5000)
        target.come_to_rest()
        assert target.serves()


def test_a_client_that_never_reads_its_reply_is_dropped():
    with over_http(limits={"body_timeout": 0.2}) as target:
        target.come_to_rest()
        before = target.descriptors()
        target.begin(call("fill", {"size": 8 * MB})).recv(1)
        until(lambda: target.descriptors() == before)


def test_clients_that_do_not_read_are_dropped_early_when_memory_is_short():
    with over_http(limits={"body_timeout": 3600, "max_held_bytes": 10 * MB}) as target:
        target.come_to_rest()
        before = target.descriptors()
        for _ in range(6):
            target.begin(call("fill", {"size": 8 * MB})).recv(1)
            assert target.serves()
        until(lambda: target.descriptors() <= before + 1)


def test_many_large_bodies_at_once():
    message = call("echo", {"text": "x" * 15 * MB})
    with over_http() as target:
        with target.growing_less_than(350 * MB):
            stalled = [target.begin(message, withheld=1) for _ in range(40)]
            assert target.serves()
        refused = [connection for connection in stalled if is_readable(connection)]
        assert 20 < len(refused) < 30
        assert read_through(refused[0], b"(max_held_bytes)").startswith(b"HTTP/1.1 503")
        for connection in stalled:
            connection.close()
        until(lambda: "result" in target.ask(call("echo", {"text": "x" * MB})))


def test_many_large_calls_in_flight_over_http():
    with over_http(limits={"max_held_bytes": 10 * MB}) as target:
        waiting = []
        for count in range(1, 5):
            waiting.append(target.begin(call("block", {"text": "x" * 3 * MB})))
            until(lambda count=count: target.use("count_blocked") == str(count))
        large = call("echo", {"text": "x" * 3 * MB})
        assert "max_held_bytes" in target.ask(large)["error"]["message"]
        assert target.serves()
        target.use("release")
        for connection in waiting:
            read_through(connection, b'"result"')
        assert len(text_of(target.ask(large))) == 3 * MB


def test_many_large_calls_on_stdio_wait_their_turn():
    with ThreadPoolExecutor() as pool, over_stdio(limits={"max_held_bytes": 4 * MB}) as target:
        messages = [call("echo", {"text": "x" * MB, "pause": 0.05}) for _ in range(20)]
        pool.submit(lambda: [target.send(message) for message in messages])
        assert [len(text_of(target.receive())) for _ in messages] == [MB] * 20


def test_abandoned_large_calls_do_not_pile_up_behind_blocked_workers():
    with over_stdio(workers=1) as target, target.growing_less_than(60 * MB):
        target.send(call("block"))
        for id in range(100):
            target.send(call("block", {"text": "x" * MB}, id=f"large {id}"))
            target.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": f"large {id}"}})
        assert target.use("count_blocked") == "1"


def test_5000_abandoned_sessions_cost_under_2_kib_each():
    opening = initialize()
    opening["params"]["clientInfo"]["description"] = "x" * 500
    opening["params"]["capabilities"] = {"experimental": {"x" * 500: {}}}
    with over_http() as target:
        connection = http.client.HTTPConnection(target.url.split("/")[2], timeout=PATIENCE)
        with contextlib.closing(connection), target.growing_less_than(5000 * 2048):
            for _ in range(5000):
                connection.request("POST", "/mcp", encoded(opening), headers_for(opening))
                assert "result" in json.load(connection.getresponse())
        assert target.serves()


def test_sessions_cannot_watch_without_bound():
    def watch(session, uri, method="resources/subscribe"):
        return post(target.url, older(method, uri=uri), session).json()

    with over_http(limits={"max_watched_bytes": 50_000}) as target:
        greedy, modest = open_session(target.url), open_session(target.url)
        assert all("result" in watch(greedy, uri) for uri in long_uris(25))
        assert "result" in watch(modest, "note://short")
        assert "max_watched_bytes" in watch(modest, long_uris(1)[0])["error"]["message"]
        watch(greedy, long_uris(1)[0], "resources/unsubscribe")
        assert "result" in watch(modest, long_uris(1)[0])


def test_subscriptions_cannot_watch_without_bound():
    with over_http(limits={"max_watched_bytes": 50_000}) as target:
        greedy = target.begin(listen(*long_uris(25)))
        read_through(greedy, b"acknowledged")
        assert "max_watched_bytes" in target.ask(listen(*long_uris(25)))["error"]["message"]
        read_through(target.begin(listen("note://short")), b"acknowledged")
        greedy.close()
        until(lambda: b"text/event-stream" in read_through(target.begin(listen(*long_uris(25))), b"\r\n\r\n"))


def test_slow_headers_and_stalled_bodies():
    with over_http(limits={"header_timeout": 1, "body_timeout": 1}) as target, target.growing_less_than(30 * MB):
        message = call("add", {"a": 1, "b": 2})
        slow_heads = [target.begin(message, withheld=len(encoded(message)) + 10) for _ in range(250)]
        slow_bodies = [target.begin(message, withheld=10) for _ in range(250)]
        assert target.serves()
        for connections, limit in [(slow_heads, b"(header_timeout)"), (slow_bodies, b"(body_timeout)")]:
            assert all(read_through(connection, limit).startswith(b"HTTP/1.1 408") for connection in connections)


def test_long_unfinished_headers_hold_little():
    with over_http() as target, target.growing_less_than(30 * MB):
        for _ in range(200):
            with contextlib.suppress(ConnectionError):
                target.connect().sendall(b"POST /mcp HTTP/1.1\r\nx: " + b"x" * 400_000)
        target.come_to_rest()
        assert target.serves()


def test_running_out_of_descriptors():
    with over_http(descriptors=64) as target:
        established = target.begin(call("add", {"a": 1, "b": 2}))
        read_through(established, b'{"result":3}')
        for _ in range(200):
            target.connect()
        until(lambda: target.descriptors() >= 63)
        established.sendall(http_bytes(call("add", {"a": 2, "b": 2})))
        read_through(established, b'{"result":4}')
        assert target.serves()


def test_1000_subscriptions_with_one_slow_reader():
    noisy = long_uris(1)[0]
    with over_http() as target, target.growing_less_than(60 * MB):
        slow = target.begin(listen(noisy, "note://last"))
        others = [target.begin(listen("note://last")) for _ in range(999)]
        for connection in [slow, *others]:
            read_through(connection, b"acknowledged")
        for _ in range(scaled(1, 4)):
            target.use("announce", uri=noisy, times=5000)
        target.use("announce", uri="note://last")
        for connection in [*others, slow]:
            read_through(connection, b'"uri":"note://last"')
