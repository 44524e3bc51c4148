"""Serve Python functions over the Model Context Protocol."""

from ferrule._driver import LogMessage
from ferrule._native import VERSION as __version__
from ferrule.auth import Auth, Jwt, Principal, RateLimit
from ferrule.client import BlockingClient, Client
from ferrule.content import Audio, EmbeddedResource, Image, Message, ResourceLink, Text
from ferrule.context import Context
from ferrule.dependencies import Depends
from ferrule.errors import Cancelled, ClientError, ClientTimeout, McpError, ToolError
from ferrule.middleware import Call, Next
from ferrule.questions import Answer, Elicit, InputRequired, ListRoots, Root, Sample, Sampled
from ferrule.results import PromptResult, ResourceResult, ToolResult
from ferrule.server import Server
from ferrule.serving import HttpServer
from ferrule.shell import register_shell_tool, shell_server
from ferrule.subscription import Change, Subscription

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
    "HttpServer",
    "Image",
    "InputRequired",
    "Jwt",
    "ListRoots",
    "LogMessage",
    "McpError",
    "Message",
    "Next",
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
    "register_shell_tool",
    "shell_server",
]
