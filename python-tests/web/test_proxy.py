"""The nginx configuration in docs/deploying.md, with real TLS."""

import asyncio
import contextlib
import json
import re
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import pytest

from ferrule import Auth, Context, Server
from support import PATIENCE, ROOT, call, headers_for, initialize, older, process, program, text_of
from support.asgi import hosted

TOKEN = "a-token-that-is-long-enough"


@contextlib.contextmanager
def proxy_to(upstream, folder, settings=""):
    """Yields a client of https://mcp.example that reaches nginx through a Unix socket."""
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=mcp.example -addext subjectAltName=DNS:mcp.example"
    files = "-out fullchain.pem -keyout privkey.pem"
    subprocess.run([program("openssl"), *request.split(), *files.split()], cwd=folder, capture_output=True, check=True)
    site = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S)[1]
    site = site.replace("443", f"unix:{folder}/s").replace("/etc/ssl/mcp.example/", "")
    site = site.replace("127.0.0.1:8000", upstream)
    paths = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = "master_process off; daemon off; pid pid; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {settings} {paths} {site} }}")
    trust = ssl.create_default_context(cafile=folder / "fullchain.pem")
    # The retries wait for nginx to listen.
    transport = httpx2.HTTPTransport(uds=f"{folder}/s", verify=trust, retries=6)
    with (
        process(program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr", stderr=None),
        httpx2.Client(base_url="https://mcp.example", transport=transport, timeout=PATIENCE) as client,
    ):
        yield client


@contextlib.contextmanager
def listening(server):
    with server.start_http(port=0, host_allow=["mcp.example"]) as http:
        yield http.url


def mounted(server):
    return hosted(server.asgi_app(host_allow=["mcp.example"]))


@pytest.mark.parametrize("serve", [listening, mounted])
def test_the_documented_proxy_names_public_urls_and_streams(serve, tmp_path):
    server, seen = Server("desk", auth=Auth(tokens=TOKEN)), threading.Event()

    user = {"type": "string", "x-mcp-header": "user_id"}

    @server.tool(input_schema={"type": "object", "properties": {"user": user}})
    def slow(user, ctx: Context):
        ctx.report_progress(1)
        return f"progress came first: {seen.wait(PATIENCE)}"

    message = call("slow", {"user": "ann"}, meta={"progressToken": 1})
    with serve(server) as url, proxy_to(urlsplit(url).netloc, tmp_path) as client:
        named = "/mcp/.well-known/oauth-protected-resource"
        assert f'"https://mcp.example{named}"' in client.post("/mcp", json=message).headers["www-authenticate"]
        for path in (named, "/.well-known/oauth-protected-resource/mcp"):
            assert client.get(path).json()["resource"] == "https://mcp.example/mcp"
        headers = headers_for(message) | {"authorization": f"Bearer {TOKEN}", "mcp-param-user_id": "ann"}
        with client.stream("POST", "/mcp", json=message, headers=headers) as reply:
            events = (line for line in reply.iter_lines() if line.startswith("data:"))
            assert "notifications/progress" in next(events)
            seen.set()
            assert "progress came first: True" in next(events)


@pytest.mark.parametrize("serve", [listening, mounted])
def test_a_quiet_call_outlasts_the_proxys_read_timeout(serve, tmp_path):
    server = Server("desk", limits={"keep_alive": 0.1})

    @server.tool
    async def quiet():
        await asyncio.sleep(4)
        return "at last"

    def send(message, headers):
        return client.post("/mcp", json=message, headers=headers_for(message) | headers)

    with serve(server) as url, proxy_to(urlsplit(url).netloc, tmp_path, "proxy_read_timeout 3s;") as client:
        session = {"mcp-session-id": send(initialize(), {}).headers["mcp-session-id"]}
        messages = [call("quiet"), older("tools/call", name="quiet"), call("quiet")]
        with ThreadPoolExecutor() as pool:
            *streams, plain = replies = list(pool.map(send, messages, [{}, session, {"accept": "application/json"}]))
    assert [reply.status_code for reply in replies] == [200] * 3
    assert text_of(plain.json()) == "at last"
    for stream in streams:
        assert stream.headers["content-type"] == "text/event-stream"
        assert "no-store" in stream.headers["cache-control"]
        assert text_of(json.loads(stream.text.rpartition("data:")[2])) == "at last"
