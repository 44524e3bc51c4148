"""The specification's types under its own names, for code that was written for `mcp.types`.

Fields are given by keyword, and each answers to both spellings: `is_error` and `isError`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from ferrule._util.spec_model import Model

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

Role = Literal["user", "assistant"]
LoggingLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


class ErrorData(Model):
    """A JSON-RPC error, to raise as `McpError(ErrorData(...))`."""

    code: int
    message: str
    data: Any = None


class Annotations(Model):
    """Whom a block or a resource is for, and how much it matters."""

    audience: Sequence[Role] | None = None
    priority: float | None = None
    last_modified: str | None = None


class ToolAnnotations(Model):
    """Hints about what a tool does."""

    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class Icon(Model):
    """A picture for a client to show beside a server or an entry."""

    src: str
    mime_type: str | None = None
    sizes: Sequence[str] | None = None
    theme: Literal["light", "dark"] | None = None


class _WithMeta(Model):
    meta: dict[str, Any] | None = None


class _Annotated(_WithMeta):
    annotations: Annotations | None = None


class _Described(_WithMeta):
    name: str
    title: str | None = None
    description: str | None = None
    icons: Sequence[Icon] | None = None


class TextContent(_Annotated):
    """A block of text."""

    type: Literal["text"] = "text"
    text: str


class ImageContent(_Annotated):
    """A picture. `data` is base64."""

    type: Literal["image"] = "image"
    data: str
    mime_type: str


class AudioContent(_Annotated):
    """A sound. `data` is base64."""

    type: Literal["audio"] = "audio"
    data: str
    mime_type: str


class ResourceContents(_WithMeta):
    """What text and binary contents have in common."""

    uri: str
    mime_type: str | None = None


class TextResourceContents(ResourceContents):
    """The text of a resource."""

    text: str


class BlobResourceContents(ResourceContents):
    """The bytes of a resource. `blob` is base64."""

    blob: str


class EmbeddedResource(_Annotated):
    """A block that holds a resource's contents."""

    type: Literal["resource"] = "resource"
    resource: TextResourceContents | BlobResourceContents


class Resource(_Described):
    """A resource as it is listed."""

    uri: str
    mime_type: str | None = None
    size: int | None = None
    annotations: Annotations | None = None


class ResourceLink(Resource):
    """A block that points to a resource."""

    type: Literal["resource_link"] = "resource_link"


ContentBlock = TextContent | ImageContent | AudioContent | ResourceLink | EmbeddedResource


class ResourceTemplate(_Described):
    """A template as it is listed."""

    uri_template: str
    mime_type: str | None = None
    annotations: Annotations | None = None


class ReadResourceResult(_WithMeta):
    """A resource's whole result. Without cache hints of its own, it has the resource's."""

    contents: Sequence[TextResourceContents | BlobResourceContents]
    ttl_ms: int | None = None
    cache_scope: Literal["public", "private"] | None = None


class Tool(_Described):
    """A tool as it is listed, or offered to the client's model."""

    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None
    annotations: ToolAnnotations | None = None


class CallToolResult(_WithMeta):
    """A tool's whole result."""

    content: Sequence[ContentBlock]
    structured_content: Any = None
    is_error: bool = False


class PromptArgument(Model):
    """An argument of a prompt as it is listed."""

    name: str
    title: str | None = None
    description: str | None = None
    required: bool | None = None


class Prompt(_Described):
    """A prompt as it is listed."""

    arguments: Sequence[PromptArgument] | None = None


class PromptMessage(Model):
    """One message of a prompt."""

    role: Role
    content: ContentBlock


class GetPromptResult(_WithMeta):
    """A prompt's whole result."""

    messages: Sequence[PromptMessage]
    description: str | None = None


class PromptReference(Model):
    """The prompt whose argument is being completed."""

    type: Literal["ref/prompt"] = "ref/prompt"
    name: str
    title: str | None = None


class ResourceTemplateReference(Model):
    """The template whose variable is being completed."""

    type: Literal["ref/resource"] = "ref/resource"
    uri: str


class CompletionArgument(Model):
    """The argument that is being completed, and what has been typed of it."""

    name: str
    value: str


class CompletionContext(Model):
    """The arguments that have been filled in already."""

    arguments: dict[str, str] | None = None


class Completion(Model):
    """Suggested values."""

    values: Sequence[str]
    total: int | None = None
    has_more: bool | None = None


class CompleteResult(_WithMeta):
    """A completion's whole result."""

    completion: Completion


class SamplingMessage(_WithMeta):
    """One message for `ctx.sample`."""

    role: Role
    content: TextContent | ImageContent | AudioContent | Sequence[TextContent | ImageContent | AudioContent]


class ModelHint(Model):
    """Part of the name of a model to prefer."""

    name: str | None = None


class ModelPreferences(Model):
    """What matters in the choice of a model for `ctx.sample`. Each priority is from 0 to 1."""

    hints: Sequence[ModelHint] | None = None
    cost_priority: float | None = None
    speed_priority: float | None = None
    intelligence_priority: float | None = None
