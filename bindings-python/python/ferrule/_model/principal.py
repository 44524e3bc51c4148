"""Who has made a call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ferrule._util.json import listed, plain


@dataclass(frozen=True)
class Principal:
    """A caller whose credentials were accepted. Sessions, paused calls and sealed state belong to its subject."""

    subject: str
    scopes: Sequence[str] = field(default_factory=list)
    claims: dict[str, Any] = field(default_factory=dict)


Verifier = Callable[[str], Principal | Awaitable[Principal | None] | None]


def principal_to_wire(principal: Principal) -> dict[str, Any]:
    if not isinstance(principal, Principal):
        raise TypeError(f"expected a Principal, not {type(principal).__name__}")
    return {"subject": principal.subject, "scopes": listed(principal.scopes), "claims": plain(principal.claims)}
