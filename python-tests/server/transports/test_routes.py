"""HTTP paths of a server's own."""

import contextlib
import http.client
import json
from urllib.parse import urlsplit

import fastapi
import pytest
from fastapi import FastAPI
from starlette.responses import JSONResponse

from ferrule import Auth, Depends, HttpResponse, Principal, RateLimit, Server, ToolError, current_context
from support import PATIENCE, call, post, text_of
from support.asgi import hosted
from support.auth import bearer


def fetch(url, path, method="GET", body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.headers, response.read()


@pytest.fixture
def url(server):
    with server.start_http(port=0) as listening:
        yield listening.url


@pytest.mark.parametrize(
    ("value", "status", "media_type", "body"),
    [
        ({"ready": True}, 200, "application/json", b'{"ready":true}'),
        ({"status": 503}, 200, "application/json", b'{"status":503}'),
        (False, 200, "application/json", b"false"),
        ("<b>é</b>", 200, "text/plain; charset=utf-8", "<b>é</b>".encode()),
        (b"\xff", 200, "application/octet-stream", b"\xff"),
        (None, 204, None, b""),
        (HttpResponse("<p>", 503, {"Content-Type": "text/html"}), 503, "text/html", b"<p>"),
        (JSONResponse({"a": 1}, 202), 202, "application/json", b'{"a":1}'),
    ],
)
def test_what_a_route_returns_is_the_response(server, url, value, status, media_type, body):
    server.route("/ready")(lambda request: value)
    got, headers, content = fetch(url, "/ready")
    assert (got, headers["content-type"], content) == (status, media_type, body)
    assert fetch(url, "/ready/", "HEAD")[::2] == (status, b"")


def test_a_route_reads_its_request(server, url):
    @server.route("/orders/{id}", methods=["post", "PUT"])
    async def order(request):
        return [
            request.method,
            request.path_params,
            request.query_params,
            request.headers["X-Who"],
            await request.json(),
        ]

    server.route("/orders/raw", "POST")(lambda request: request.body())
    body = fetch(url, "/orders/caf%C3%A9?q=a+b", "PUT", b"[1]", {"x-who": "ann"})[2]
    assert json.loads(body) == ["PUT", {"id": "café"}, {"q": "a b"}, "ann", [1]]
    assert fetch(url, "/orders/raw", "POST", b"\xff\x00")[2] == b"\xff\x00"
    assert fetch(url, "/orders/1", "POST", b"{", {"x-who": "ann"})[0] == 400
    assert fetch(url, "/orders/..%2F1", "POST")[0] == 400
    status, headers, _ = fetch(url, "/orders/1")
    assert (status, headers["allow"]) == (405, "POST, PUT")
    assert fetch(url, "/orders/1", "OPTIONS")[1]["access-control-allow-methods"] == "POST, PUT"
    assert fetch(url, "/orders")[0] == 404


def test_only_a_tool_error_shows_its_text(server, url, caplog):
    @server.route("/{kind}")
    def failing(request):
        if request.path_params["kind"] == "header":
            return HttpResponse(headers={"x-note": "a\r\nset-cookie: secret"})
        raise {"meant": ToolError, "unmeant": ValueError}[request.path_params["kind"]]("secret")

    assert fetch(url, "/meant")[::2] == (400, b'{"error":"secret"}')
    for path in ("/unmeant", "/header"):
        status, headers, body = fetch(url, path)
        assert status == 500 and b"reference" in body and b"secret" not in body + bytes(headers)
    assert "ValueError: secret" in caplog.text


def test_a_route_takes_the_place_of_a_probe_but_not_of_the_endpoint(server, url):
    server.route("/{+anything}", ["GET", "POST"])(lambda request: "anything")
    server.route("/health")(lambda request: "mine")
    assert [fetch(url, path)[2] for path in ("/health", "/health/ready", "/a/b")] == [
        b"mine",
        b'{"status":"ok"}',
        b"anything",
    ]
    assert text_of(post(url, call("add", {"a": 1, "b": 2})).json()) == "3"
    with pytest.raises(ValueError, match="a path that the endpoint itself serves"):
        server.start_http(port=0, path="/health")


def test_a_route_is_guarded_like_the_endpoint_unless_it_is_public():
    auth = Auth(tokens={"ann": Principal("ann", ["read"]), "bob": Principal("bob")})
    server = Server("desk", auth=auth, limits={"max_message_bytes": 2000}, rate_limit=RateLimit(2, per=3600))
    server.route("/open", ["GET", "POST"], public=True)(lambda request: "open")
    server.route("/me")(lambda request: request.principal.subject)
    server.route("/report", scopes=["read"])(lambda request: "report")
    with server.start_http(port=0) as listening:

        def status(path, headers=None, *rest):
            return fetch(listening.url, path, *rest, headers=headers)[0]

        assert [status(path) for path in ("/open", "/me", "/report")] == [200, 401, 401]
        assert fetch(listening.url, "/me", headers=bearer("bob"))[2] == b"bob"
        assert [status("/report", bearer(token)) for token in ("ann", "bob", "bob")] == [200, 403, 429]
        assert status("/open", {"origin": "https://other.example"}) == status("/open", {"host": "other.example"}) == 403
        assert status("/open", None, "POST", b"x" * 2001) == 413


@pytest.mark.parametrize("host", ["listener", "mounted"])
def test_an_included_servers_route_is_served_in_its_own_lifespan(server, host):
    inner, app = Server("inner", lifespan=lambda _: (yield "inner")), FastAPI()
    inner.route("/whose/{what}")(lambda request: current_context().lifespan_context)
    server.include(inner, "in")
    server.mount(app)
    with server.start_http(port=0) if host == "listener" else hosted(app) as served:
        assert fetch(getattr(served, "url", served), "/whose/lifespan")[2] == b"inner"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"path": "ready"}, "begins with /"),
        ({"path": "/a/{id:int}"}, "not a variable name"),
        ({"path": "/a", "methods": ["GET POST"]}, "not an HTTP method"),
        ({"path": "/a", "methods": []}, "needs a method"),
        ({"path": "/a", "public": True, "scopes": ["read"]}, "public route"),
        ({"path": "/taken/"}, "already registered"),
    ],
)
def test_a_wrong_route_is_refused_at_once(server, arguments, problem):
    server.route("/taken")(lambda request: None)
    with pytest.raises(ValueError, match=problem):
        server.route(**arguments)(lambda request: None)


@pytest.mark.parametrize("mark", [Depends(print), fastapi.Depends(print), fastapi.Security(print)])
def test_a_dependency_that_would_never_run_is_refused(server, mark):
    with pytest.raises(TypeError, match="cannot use Depends"):
        server.route("/orders")(lambda request, user=mark: None)
