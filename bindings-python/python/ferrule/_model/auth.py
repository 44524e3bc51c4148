"""Who may call a server over HTTP, and how often."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ferrule._model.principal import Principal, Verifier, principal_to_wire
from ferrule._util.json import given, listed, plain

if TYPE_CHECKING:
    from ferrule._model.login import Login


@dataclass(frozen=True, kw_only=True)
class Jwt:
    """Which JWTs are accepted. Without `jwks_url`, `key` or `secret`, the issuer's metadata says where its keys are.

    Args:
        issuer: What `iss` must be.
        other_issuers: Other names under which the same keys issue tokens.
        audience: The names of this server, one of which must be in `aud`. By default the `resource` of `Auth`.
        audience_claim: The claim that holds the audience, in place of `aud`.
        jwks_url: Where the issuer publishes its keys.
        key: A public key or a certificate in PEM, a JWK, or a set of JWKs.
        secret: 32 bytes or more that are shared with the issuer, for HS256, HS384 and HS512.
        scope_claim: The claim that holds the scopes. By default `scope`, or else `scp`.
        role_claims: Claims whose values count as scopes too. Dots lead to a nested one, as in "realm_access.roles".
        scope_prefix: What the issuer puts before this server's scopes. Clients are told to ask with it, and it is
            taken off a token's scopes.
        required_claims: Claims that a token must have, each with its value, or with a list of which it needs one.
        refresh_after: The age in seconds at which fetched keys are fetched again. 300 by default.
        max_stale: How much longer they are used while the issuer cannot be reached. 3,600 by default.
        allow_http: Whether keys may come over plain HTTP from beyond loopback.
    """

    issuer: str
    other_issuers: Sequence[str] = ()
    audience: Sequence[str] = ()
    audience_claim: str | None = None
    jwks_url: str | None = None
    key: str | bytes | dict[str, Any] | None = field(default=None, repr=False)
    secret: str | None = field(default=None, repr=False)
    scope_claim: str | None = None
    role_claims: Sequence[str] = ()
    scope_prefix: str | None = None
    required_claims: Mapping[str, Any] = field(default_factory=dict)
    refresh_after: float | None = None
    max_stale: float | None = None
    allow_http: bool = False

    def to_wire(self) -> dict[str, Any]:
        key = self.key.decode() if isinstance(self.key, bytes) else self.key
        lists = {name: listed(getattr(self, name)) for name in ("other_issuers", "audience", "role_claims")}
        return given(**vars(self) | lists | {"key": key, "required_claims": plain(dict(self.required_claims))})


@dataclass(frozen=True, kw_only=True)
class Auth:
    """Requires a bearer token of each HTTP request. It is tried on `tokens`, then as a JWT, then on `verifier`.

    Args:
        login: Lets users sign in with an account at another provider. It needs `resource`.
        tokens: Fixed tokens: one, a list, or a mapping from each to its subject or `Principal`.
        jwt: The issuer whose JWTs are accepted.
        verifier: Takes a token and gives its `Principal`, or None to refuse it. It may be async.
        resource: The endpoint's URL as clients know it. By default it is worked out from each request.
        authorization_servers: The issuers that clients are sent to for a token. By default the JWT's issuer.
        required_scopes: Scopes that every request needs.
        implied_scopes: For each broad scope, the narrower ones that it includes.
        expose_token: Whether `ctx.headers` keeps `authorization`.
        timeout: How many seconds the verifier, or a fetch of keys, may take. 10 by default.
    """

    login: Login | None = None
    tokens: Iterable[str] | Mapping[str, str | Principal] = field(default=(), repr=False)
    jwt: Jwt | None = None
    verifier: Verifier | None = None
    resource: str | None = None
    authorization_servers: Sequence[str] = ()
    required_scopes: Sequence[str] = ()
    implied_scopes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    expose_token: bool = False
    timeout: float | None = None

    def __post_init__(self) -> None:
        if not (self.login or self.tokens or self.jwt or self.verifier):
            raise ValueError("Auth needs login, tokens, jwt or a verifier")

    def to_wire(self) -> dict[str, Any]:
        tokens: Any = self.tokens
        if isinstance(tokens, Mapping):
            holders = {token: Principal(who) if isinstance(who, str) else who for token, who in tokens.items()}
            tokens = [{"token": token, **principal_to_wire(who)} for token, who in holders.items()]
        return given(
            login=self.login and self.login.to_wire(),
            tokens=listed(tokens),
            jwt=self.jwt and self.jwt.to_wire(),
            resource=self.resource,
            authorization_servers=listed(self.authorization_servers),
            required_scopes=listed(self.required_scopes),
            implied_scopes={broad: listed(narrow) for broad, narrow in self.implied_scopes.items()},
            expose_token=self.expose_token,
            timeout=self.timeout,
        )


@dataclass(frozen=True)
class RateLimit:
    """Each principal may make `requests` requests in `per` seconds, and `burst` of them at once (by default all)."""

    requests: int
    per: float = 1
    burst: int | None = None


def access_to_wire(auth: Auth | None, rate_limit: RateLimit | None) -> dict[str, Any]:
    if not isinstance(auth, Auth | None):
        raise TypeError("auth takes Auth(login=...), Auth(tokens=...), Auth(jwt=...) or Auth(verifier=...)")
    rate = vars(rate_limit) if isinstance(rate_limit, RateLimit) else rate_limit
    return {"auth": auth and auth.to_wire(), "rate_limit": rate}
