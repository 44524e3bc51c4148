"""Input that is meant to hurt is refused under a memory cap, and the next request is served."""

import http.client
import json

import pytest
from mistreat import MB, needs_proc, over_http, over_stdio

from support import PATIENCE, call, encoded, text_of

pytestmark = needs_proc


@pytest.fixture(params=[over_stdio, over_http])
def target(request):
    with request.param() as target:
        yield target
        assert target.serves()


def count(target, items):
    """Calls `count` with raw JSON."""
    like = call("count", {"items": "@"}, id="raw")
    return target.ask(encoded(like).replace(b'"@"', items), like)


def test_a_message_of_100_mb(target):
    with target.growing_less_than(50 * MB):
        assert "max_message_bytes" in count(target, b'["%s"]' % (b"x" * 100 * MB))["error"]["message"]


def test_a_body_of_100_mb_that_does_not_give_its_length():
    with over_http() as target, target.growing_less_than(50 * MB):
        connection = http.client.HTTPConnection(target.url.split("/")[2], timeout=PATIENCE)
        connection.request("POST", "/mcp", (b" " * MB for _ in range(100)))
        assert "max_message_bytes" in json.load(connection.getresponse())["error"]["message"]
        connection.close()
        assert target.serves()


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_100_000_levels_of_nesting(target, opening, closing):
    with target.growing_less_than(20 * MB):
        reply = count(target, opening * 100_000 + b"1" + closing * 100_000)
    assert reply["id"] == "raw" and "max_depth" in reply["error"]["message"]


def test_100_000_levels_of_nesting_inside_a_string(target):
    assert "expected array" in text_of(count(target, b'"%s"' % (b"[" * 100_000 + b"]" * 100_000)))


def test_bad_utf_8(target):
    for bad in [b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xc0\xaf"]:
        assert count(target, b'["%s"]' % bad)["error"]["code"] == -32700
    assert count(target, rb'["\ud800"]')["error"]["code"] == -32602


def test_millions_of_tiny_values(target):
    with target.growing_less_than(80 * MB):
        reply = count(target, b"[%s0]" % (b"0," * 8 * MB))
    assert reply["id"] == "raw" and "max_message_values" in reply["error"]["message"]


def test_millions_of_tiny_values_inside_a_string():
    with over_stdio() as target, target.growing_less_than(120 * MB):
        assert "expected array" in text_of(count(target, b'"[%s0]"' % (b"0," * 8 * MB)))


def test_the_limit_on_values_counts_values_and_not_text():
    with over_stdio(limits={"max_message_values": 1000}) as target:
        assert text_of(count(target, encoded([",[{" * 1000] * 900))) == "900"
        assert "max_message_values" in count(target, encoded([0] * 1000))["error"]["message"]


@pytest.mark.parametrize("tool", ["nested", "lookahead", "backreference"])
@pytest.mark.parametrize("first", ["aa", "b"])
@pytest.mark.timeout(PATIENCE)
def test_a_pattern_that_backtracks(tool, first):
    with over_stdio() as target, target.growing_less_than(50 * MB):
        assert target.use(tool, words=["aaaa"]) == "ok"
        assert "Invalid arguments" in target.use(tool, words=[first, *["a" * 64 + "!"] * 5000])
        assert target.serves()


@pytest.mark.parametrize("tool", ["nested_names", "lookahead_names", "backreference_names"])
@pytest.mark.parametrize("send", [dict, json.dumps], ids=["object", "object in a string"])
@pytest.mark.timeout(PATIENCE)
def test_a_pattern_for_names_that_backtracks(tool, send):
    with over_stdio() as target, target.growing_less_than(50 * MB):
        hurtful = {f"{'a' * 64}!{n}": n for n in range(5000)}
        assert target.use(tool, table=send({"aaaa": 1}), free=send(hurtful)) == "ok"
        assert "Invalid arguments" in target.use(tool, table=send(hurtful))
        assert "Invalid arguments" in target.use(tool, tables=[None, send(hurtful)])
        assert target.serves()
