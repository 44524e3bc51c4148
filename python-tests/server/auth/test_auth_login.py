"""The official client logs in with nothing but the endpoint's URL, wherever that is served."""

import asyncio
import contextlib
import functools

import httpx2
import pytest
from fastapi import FastAPI
from mcp import Client
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.client.streamable_http import streamable_http_client

from ferrule import Auth, Jwt
from support.asgi import hosted
from support.auth import AUDIENCE, Issuer, protected


class Storage:
    tokens = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return None

    async def set_client_info(self, _):
        pass


class StrippingProxy(httpx2.AsyncHTTPTransport):
    """Takes /api off each path, as a proxy in front of a host with a `root_path` does."""

    async def handle_async_request(self, request):
        url = request.url.copy_with(path=request.url.path.removeprefix("/api"))
        passed_on = httpx2.Request(request.method, url, headers=request.headers, content=await request.aread())
        return await super().handle_async_request(passed_on)


def mounted(server):
    app = FastAPI()
    server.mount(app, "/mcp")
    return app


@contextlib.contextmanager
def listening(server):
    with server.start_http(port=0, path="/api/mcp") as http:
        yield http.url, httpx2.AsyncClient


@contextlib.contextmanager
def in_a_sub_application(server):
    outer = FastAPI()
    outer.mount("/api", mounted(server))
    with hosted(outer) as base:
        yield f"{base}/api/mcp", httpx2.AsyncClient


@contextlib.contextmanager
def under_a_root_path(server):
    with hosted(mounted(server), root_path="/api") as base:
        yield f"{base}/api/mcp", functools.partial(httpx2.AsyncClient, transport=StrippingProxy())


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("serve", [listening, in_a_sub_application, under_a_root_path])
def test_it_finds_the_issuer_gets_a_token_and_steps_up(serve, mode):
    async def use(url, http_client):
        login = ClientCredentialsOAuthProvider(url, Storage(), "robot", "secret", issuer=issuer.url)
        async with (
            http_client(auth=login, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            assert [tool.name for tool in (await client.list_tools()).tools] == ["whoami"]
            return [(await client.call_tool(name)).content[0].text for name in ["whoami", "close", "whoami"]]

    with Issuer() as issuer:
        server = protected(Auth(jwt=Jwt(issuer=issuer.url, audience=AUDIENCE), required_scopes=["read"]))
        server.register_tool(lambda: "closed", name="close", scopes=["write"])
        with serve(server) as (url, http_client):
            assert asyncio.run(use(url, http_client)) == ["robot read", "closed", "robot read write"]
        assert issuer.resources_asked_for == {url}
