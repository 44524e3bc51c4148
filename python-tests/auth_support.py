"""A small protected server, and ways to read its answers."""

import re

from ferrule import Context, Server
from support import call, post, text_of


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def challenge(reply):
    """The parameters of a response's Bearer challenge."""
    reply.body()
    scheme, _, parameters = reply.headers["www-authenticate"].partition(" ")
    assert scheme == "Bearer"
    return dict(re.findall(r'(\w+)="([^"]*)"', parameters))


def protected(auth, **options):
    server = Server("desk", auth=auth, **options)

    @server.tool
    def whoami(ctx: Context) -> str:
        return " ".join([ctx.principal.subject, *ctx.principal.scopes])

    return server


def whoami(url, token):
    """The subject and scopes that a tool sees for a token, or the status that refuses it."""
    reply = post(url, call("whoami"), bearer(token))
    response = reply.json()
    return text_of(response) if reply.status == 200 else reply.status
