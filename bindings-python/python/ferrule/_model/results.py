"""Whole results: what a handler returns to say everything, and what calling one gives back."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ferrule._model.content import (
    Block,
    EmbeddedResource,
    Message,
    Text,
    as_list,
    block_from_wire,
    block_to_wire,
    messages_to_wire,
)
from ferrule._model.input_required import InputRequired
from ferrule._util.awaitable import Ready
from ferrule._util.interop import part_of, to_wire
from ferrule._util.json import given, plain


def joined_text(parts: Iterable[object]) -> str:
    return "\n".join(part.text if isinstance(part, Text) else part for part in parts if isinstance(part, Text | str))


@dataclass
class ToolResult(Ready):
    """A tool's result. Without `content`, `structured_content` is also shown as text."""

    content: Any = None
    structured_content: Any = None
    is_error: bool = False
    meta: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        """The text blocks, one a line."""
        return joined_text(as_list(self.content))

    def to_wire(self) -> dict[str, Any]:
        """The result as the protocol writes it."""
        return given(
            content=None if self.content is None else [block_to_wire(block) for block in as_list(self.content)],
            structuredContent=plain(self.structured_content),
            isError=bool(self.is_error),
            _meta=plain(self.meta),
        )

    @classmethod
    def from_wire(cls, result: dict[str, Any]) -> ToolResult:
        """Reads the result of `tools/call`."""
        blocks = list(map(block_from_wire, result.get("content", ())))
        return cls(blocks, result.get("structuredContent"), bool(result.get("isError")), result.get("_meta"))


@dataclass
class ResourceResult(Ready):
    """The contents of a resource, which may be several."""

    contents: list[EmbeddedResource]
    meta: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        """The contents that are text, one a line."""
        return joined_text(item.data for item in self.contents)

    def to_wire(self) -> dict[str, Any]:
        """The result as the protocol writes it."""
        contents = [
            item.to_contents() if isinstance(item, EmbeddedResource) else to_wire(item) for item in self.contents
        ]
        return given(contents=contents, _meta=plain(self.meta))

    @classmethod
    def from_wire(cls, result: dict[str, Any]) -> ResourceResult:
        """Reads the result of `resources/read`."""
        return cls([EmbeddedResource.from_contents(item) for item in result["contents"]], result.get("_meta"))


@dataclass
class PromptResult(Ready):
    """A prompt's messages. Text or a block in place of a message is said by the user."""

    messages: list[Message | Block | str]
    description: str | None = None
    meta: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        """The text of the messages, one a line."""
        return joined_text(item.content if isinstance(item, Message) else item for item in self.messages)

    def to_wire(self) -> dict[str, Any]:
        """The result as the protocol writes it."""
        messages = messages_to_wire(as_list(self.messages))
        return given(messages=messages, description=self.description, _meta=plain(self.meta))

    @classmethod
    def from_wire(cls, result: dict[str, Any]) -> PromptResult:
        """Reads the result of `prompts/get`."""
        said = result["messages"]
        return cls(
            [Message(block_from_wire(message["content"]), message["role"]) for message in said],
            result.get("description"),
            result.get("_meta"),
        )


def is_result_type(cls: type) -> bool:
    """Whether its instances are results or parts of them, rather than data."""
    own = (Block, ToolResult, ResourceResult, PromptResult, InputRequired)
    return issubclass(cls, own) or part_of(cls) is not None
