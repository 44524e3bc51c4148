"""The ASGI requests that are being served, by the tag that the core passes on to their calls."""

from __future__ import annotations

from collections.abc import MutableMapping
from contextvars import Context
from typing import Any

Scope = MutableMapping[str, Any]

# Each has its scope, and the context variables that the host's middleware has set.
VISITS: dict[int, tuple[Scope, Context]] = {}
