"""Serve Python functions over the Model Context Protocol."""

from ferrule._native import VERSION as __version__
from ferrule.auth import Auth, Jwt, Principal, RateLimit
from ferrule.content import Audio, EmbeddedResource, Image, Message, ResourceLink, Text
from ferrule.context import Context
from ferrule.errors import Cancelled, McpError, ToolError
from ferrule.middleware import Call, Next
from ferrule.questions import Answer, Elicit, InputRequired, ListRoots, Root, Sample, Sampled
from ferrule.results import PromptResult, ResourceResult, ToolResult
from ferrule.server import Server
from ferrule.serving import HttpServer
from ferrule.shell import register_shell_tool, shell_server

__all__ = [
    "Answer",
    "Audio",
    "Auth",
    "Call",
    "Cancelled",
    "Context",
    "Elicit",
    "EmbeddedResource",
    "HttpServer",
    "Image",
    "InputRequired",
    "Jwt",
    "ListRoots",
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
    "Text",
    "ToolError",
    "ToolResult",
    "__version__",
    "register_shell_tool",
    "shell_server",
]
