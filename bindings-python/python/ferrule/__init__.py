"""Serve Python functions over the Model Context Protocol."""

import typing as _typing

from ferrule._model.content import Audio, EmbeddedResource, Image, Message, ResourceLink, Text
from ferrule._model.input_required import InputRequired
from ferrule._model.principal import Principal
from ferrule._model.results import PromptResult, ResourceResult, ToolResult
from ferrule._native import VERSION as __version__
from ferrule._server.context import Context, current_context
from ferrule._server.dependencies import Depends
from ferrule._server.middleware import Call, Next
from ferrule._server.server import Server
from ferrule._server.serving import HttpServer
from ferrule.errors import Cancelled, ClientError, ClientTimeout, McpError, ToolError

if _typing.TYPE_CHECKING:
    from ferrule._client import BlockingClient, Change, Client, LogMessage, Subscription
    from ferrule._model.auth import Auth, Jwt, RateLimit
    from ferrule._model.http import HttpRequest, HttpResponse
    from ferrule._model.login import Login, LoginUser
    from ferrule._model.oauth import OAuth
    from ferrule._model.questions import Answer, Elicit, ListRoots, Root, Sample, Sampled
    from ferrule._server.callbacks import Entry
    from ferrule._server.shell import register_shell_tool, shell_server
else:
    # These are imported at their first use, so that a server starts sooner.
    _LATER = {
        "_client": ("BlockingClient", "Change", "Client", "LogMessage", "Subscription"),
        "_model.auth": ("Auth", "Jwt", "RateLimit"),
        "_model.http": ("HttpRequest", "HttpResponse"),
        "_model.login": ("Login", "LoginUser"),
        "_model.oauth": ("OAuth",),
        "_model.questions": ("Answer", "Elicit", "ListRoots", "Root", "Sample", "Sampled"),
        "_server.callbacks": ("Entry",),
        "_server.shell": ("register_shell_tool", "shell_server"),
    }

    def __getattr__(name):
        import importlib

        for module, names in _LATER.items():
            if name in names:
                return globals().setdefault(name, getattr(importlib.import_module(f"ferrule.{module}"), name))
        raise AttributeError(f"module 'ferrule' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "Answer",
    "Audio",
    "Auth",
    "BlockingClient",
    "Call",
    "Cancelled",
    "Change",
    "Client",
    "ClientError",
    "ClientTimeout",
    "Context",
    "Depends",
    "Elicit",
    "EmbeddedResource",
    "Entry",
    "HttpRequest",
    "HttpResponse",
    "HttpServer",
    "Image",
    "InputRequired",
    "Jwt",
    "ListRoots",
    "LogMessage",
    "Login",
    "LoginUser",
    "McpError",
    "Message",
    "Next",
    "OAuth",
    "Principal",
    "PromptResult",
    "RateLimit",
    "ResourceLink",
    "ResourceResult",
    "Root",
    "Sample",
    "Sampled",
    "Server",
    "Subscription",
    "Text",
    "ToolError",
    "ToolResult",
    "__version__",
    "current_context",
    "register_shell_tool",
    "shell_server",
]
