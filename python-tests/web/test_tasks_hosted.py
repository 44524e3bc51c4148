"""Tasks and replicas outside Python's own listener: mounted, under uvicorn's workers, in Perl and in the manual."""

import contextvars
import gc
import weakref

from fastapi import FastAPI
from test_asgi_hosts import HOSTS, serving

from ferrule import Client, Context, Elicit, InputRequired, Server
from support import blocks, eventually, http_process, older, open_session, post, text_of
from support.asgi import hosted
from support.fleet import answering, plain_call
from support.native import perl
from support.tasks import Tasks

WORKERS = """
import os
from ferrule import Context, Server

server = Server("desk", store={store!r})
server.register_tool(os.getpid, name="process_id")

@server.tool(task=True)
async def ask(ctx: Context) -> str:
    form = {{"type": "object", "properties": {{"name": {{"type": "string"}}}}}}
    return (await ctx.elicit("Who?", form)).data["name"]

app = server.asgi_app()
"""

PERL = r"""
use v5.36;
use Ferrule;

my $server = Ferrule->new(name => 'desk', store => $ARGV[0] || undef);
my $form   = { type => 'object', properties => { name => { type => 'string' } } };
$server->register_tool(
    name => 'ask',
    task => 1,
    code => sub ($args, $call) {
        return $call->elicit('Who?', $form)->then(sub ($answer) { "Hello, $answer->{content}{name}" });
    },
);
$server->run_http(port => 0);
"""


def test_a_mounted_task_keeps_its_requests_scope_and_variables_until_it_ends():
    class Account:
        name = "ann"

    server, app = Server("desk"), FastAPI()
    tenant, accounts = contextvars.ContextVar("tenant"), weakref.WeakSet()
    server.mount(app)

    async def with_account(scope, receive, send):
        if (b"x-tenant", b"ann-co") not in scope.get("headers", []):
            return await app(scope, receive, send)
        accounts.add(account := Account())
        tenant.set("ann-co")
        return await app(scope | {"account": account}, receive, send)

    @server.tool(task=True)
    def whose(ctx: Context):
        # It is entered again long after the request that started it.
        if not ctx.input_responses:
            return InputRequired({"sure": Elicit("Sure?")})
        return f"{ctx.scope['account'].name} {tenant.get()}"

    with hosted(with_account) as base:
        id = Tasks(f"{base}/mcp", {"x-tenant": "ann-co"}).start("whose")
        client = Tasks(f"{base}/mcp")
        client.answer(id)
        assert text_of(client.end(id)) == "ann ann-co"
        eventually(lambda: client.get(id) and gc.collect() >= 0 and not accounts)


def test_the_workers_of_one_uvicorn_are_one_server(replicas, monkeypatch):
    monkeypatch.setitem(HOSTS, "workers", HOSTS["uvicorn"] + " --workers 2 --no-access-log")
    with serving("workers", WORKERS.format(store=replicas.redis and replicas.redis.url), replicas.folder) as (_, base):
        client = Tasks(f"{base}/mcp")
        session, workers = open_session(client.url), set()

        def both_have_served():
            id = client.start("ask")
            client.answer(id, name="Ada")
            assert text_of(client.end(id)) == "Ada"
            assert text_of(plain_call(client, "ask", **answering(plain_call(client, "ask"), "Lin"))) == "Lin"
            workers.add(text_of(post(client.url, older("tools/call", name="process_id"), session).json()))
            return len(workers) == 2

        eventually(both_have_served)


def test_perl_replicas_share_a_task_through_the_c_library(replicas):
    command = perl("-e", PERL, replicas.redis.url if replicas.redis else "")
    with http_process(*command) as holder, http_process(*command) as other:
        id, client = Tasks(holder).start("ask"), Tasks(other)
        client.answer(id, name="Ada")
        assert text_of(client.end(id)) == "Hello, Ada"


def test_our_client_follows_the_manuals_example():
    [source] = blocks("docs/tasks.md", "python")
    exec(source, example := {})
    statuses = []
    with example["server"].start_http(port=0) as http, Client(http.url, on_elicit=lambda _: {"value": True}) as client:
        assert client.call_tool("build_report", {"pages": 2}, on_status=statuses.append).text == "Published."
    assert "rendering (2/2)" in statuses
