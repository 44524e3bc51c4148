"""A small protected server, an issuer of tokens, and ways to read the answers."""

import itertools
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from ferrule import Context, Server
from support import call, post, text_of

AUDIENCE = "https://mcp.example/mcp"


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


class Issuer:
    """Publishes its keys on loopback, and grants any token that it is asked for."""

    def __init__(self, tls=None):
        self.keys, self.others, self.requests, self.outage = {}, [], [], None
        self.resources_asked_for = set()
        self._kids = (f"key-{number}" for number in itertools.count())
        self.rotate(keep_old=False)
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.answer(*issuer._document(self.path))

            def do_POST(self):
                form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
                issuer.resources_asked_for.add(form["resource"])
                token = issuer.token(sub="robot", scope=form["scope"])
                self.answer(200, json.dumps({"access_token": token, "token_type": "Bearer"}).encode())

            def answer(self, status, body):
                self.send_response(status)
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.jwks_url = f"{self.url}/keys"
        metadata = {"issuer": self.url, "jwks_uri": self.jwks_url, "response_types_supported": ["code"]}
        metadata |= {f"{name}_endpoint": f"{self.url}/{name}" for name in ["authorization", "token"]}
        self.documents = {"/.well-known/oauth-authorization-server": metadata}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def rotate(self, keep_old):
        self.kid = next(self._kids)
        self.keys = (self.keys if keep_old else {}) | {self.kid: ec.generate_private_key(ec.SECP256R1())}

    def claims(self, **changes):
        """A claim that is None is left out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "ann", "exp": int(time.time()) + 600} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, **changes):
        payload = json.dumps(self.claims(**changes)).encode()
        return jwt.PyJWS().encode(payload, self.keys[self.kid], "ES256", {"kid": self.kid})

    def _document(self, path):
        self.requests.append(path)
        to_jwk = jwt.get_algorithm_by_name("ES256").to_jwk
        keys = [to_jwk(key.public_key(), as_dict=True) | {"kid": kid} for kid, key in self.keys.copy().items()]
        document = (self.documents | {"/keys": {"keys": self.others + keys}}).get(path)
        return self.outage or (200 if document else 404, json.dumps(document).encode())
