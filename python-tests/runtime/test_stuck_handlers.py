"""`def` handlers that hang on an upstream take nothing else down."""

import contextlib
import threading

import pytest

from ferrule import Auth, Principal, Server
from support import begin, call, eventually, post, text_of
from support.auth import bearer


@contextlib.contextmanager
def hanging(**settings):
    """The URL of a server, the calls that have begun to hang, and the event that ends them."""
    server, hung, upstream = Server("desk", **settings), [], threading.Event()

    def fetch() -> str:
        hung.append(None)
        upstream.wait()
        return "fetched"

    server.register_tool(fetch, timeout=0.3)
    server.register_tool(fetch, name="patient")
    server.register_tool(lambda: "pong", name="ping")
    with server.start_http(port=0) as http:
        try:
            yield http.url, hung, upstream
        finally:
            upstream.set()


def call_until_refused(url, headers, at_once):
    def is_refused():
        connections = [begin(url, call("fetch"), headers) for _ in range(at_once)]
        statuses = {connection.getresponse().status for connection in connections}
        for connection in connections:
            connection.close()
        return statuses == {503}

    eventually(is_refused)


@pytest.mark.parametrize("auth", [None, Auth(verifier=lambda token: Principal(token))], ids=["open", "verifier"])
def test_other_tools_and_the_verifier_outlast_128_timeouts(caplog, auth):
    ada = bearer("ada")
    with hanging(auth=auth) as (url, hung, upstream):
        call_until_refused(url, ada, 128)
        assert 128 <= len(hung) <= 256
        assert text_of(post(url, call("ping"), ada).json()) == "pong"
        assert "stuck" in post(url, call("fetch"), ada).json()["error"]["message"]
        eventually(lambda: "tool 'fetch' is stuck at" in caplog.text)
        upstream.set()
        eventually(lambda: "fetched" in post(url, call("fetch"), ada).body().decode())


def test_one_principals_stuck_calls_do_not_close_a_tool_to_another():
    with hanging(auth=Auth(verifier=lambda token: Principal(token)), max_workers=4) as (url, _, _):
        call_until_refused(url, bearer("greedy"), 4)
        assert "(timeout)" in text_of(post(url, call("fetch"), bearer("polite")).json())


def test_a_lone_worker_is_never_replaced(caplog):
    with hanging(max_workers=1) as (url, hung, _):
        eventually(lambda: post(url, call("fetch")).body() and hung)
        eventually(lambda: "is stuck" in caplog.text)
        assert "(timeout)" in text_of(post(url, call("fetch")).json())
        assert len(hung) == 1


def test_the_log_is_written_while_every_worker_is_busy(caplog):
    with hanging(max_workers=2, limits={"max_calls_in_flight": 2}) as (url, hung, _), contextlib.ExitStack() as calls:
        for _ in range(2):
            calls.enter_context(contextlib.closing(begin(url, call("patient"))))
        eventually(lambda: len(hung) == 2)
        assert post(url, call("ping")).status == 503
        eventually(lambda: "max_calls_in_flight" in caplog.text)


@pytest.mark.parametrize("max_workers", [2, 3])
def test_a_principals_share_comes_back_from_a_stuck_call(max_workers):
    ada = bearer("ada")
    with hanging(auth=Auth(tokens={"ada": "ada"}), max_workers=max_workers) as (url, hung, _):
        eventually(lambda: post(url, call("fetch"), ada).body() and len(hung) >= max_workers - 1)
        assert text_of(post(url, call("ping"), ada).json()) == "pong"
