"""The blocks that tool results and prompts are made of."""

from __future__ import annotations

import binascii
import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from ferrule._util.interop import base64_text, part_of, to_wire
from ferrule._util.json import camel_case, given, plain


@dataclass
class Block:
    """What every kind of content can carry."""

    _: KW_ONLY
    annotations: dict[str, Any] | None = None
    meta: dict[str, Any] | None = None

    def to_wire(self) -> dict[str, Any]:
        """The block as the protocol writes it."""
        return given(**self._fields(), annotations=camel_case(self.annotations), _meta=plain(self.meta))

    def _fields(self) -> dict[str, Any]:
        raise NotImplementedError


@dataclass
class Text(Block):
    """Text. A plain `str` does as well, unless it needs annotations."""

    text: str

    def _fields(self) -> dict[str, Any]:
        return {"type": "text", "text": self.text}


@dataclass(init=False)
class _Media(Block):
    data: bytes
    mime_type: str

    def __init__(
        self,
        data: bytes | str | os.PathLike[str] | None = None,
        mime_type: str | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        format: str | None = None,
        annotations: dict[str, Any] | None = None,
        meta: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(annotations=annotations, meta=meta)
        if isinstance(data, str | os.PathLike):
            path = data
        elif data is not None:
            self.data = bytes(data)
        elif path is None:
            raise ValueError(f"{type(self).__name__} needs data or a path")
        if path is not None:
            with open(path, "rb") as file:
                self.data = file.read()
        name = mime_type or format or os.path.splitext(path or "")[1].lstrip(".")
        self.mime_type = name if "/" in name else self._mime_type_of(name.lower())

    def to_data_uri(self) -> str:
        """The data as a `data:` URI, such as an icon's `src` takes."""
        return f"data:{self.mime_type};base64,{base64_text(self.data)}"

    def _mime_type_of(self, extension: str) -> str:
        import mimetypes

        kind, usual = ("image", "png") if isinstance(self, Image) else ("audio", "wav")
        guessed = mimetypes.types_map.get(f".{extension}", "")
        return guessed.replace("/x-", "/") if guessed.startswith(kind) else f"{kind}/{extension or usual}"

    def _fields(self) -> dict[str, Any]:
        kind = "image" if isinstance(self, Image) else "audio"
        return {"type": kind, "data": base64_text(self.data), "mimeType": self.mime_type}


class Image(_Media):
    """A picture, from bytes or a path. It is PNG unless `mime_type`, `format` or the path says otherwise."""


class Audio(_Media):
    """A sound, from bytes or a path. It is WAV unless `mime_type`, `format` or the path says otherwise."""


@dataclass
class ResourceLink(Block):
    """A link to a resource that the client may read."""

    uri: str
    name: str | None = None
    _: KW_ONLY
    title: str | None = None
    description: str | None = None
    mime_type: str | None = None
    size: int | None = None

    def _fields(self) -> dict[str, Any]:
        described = given(title=self.title, description=self.description, mimeType=self.mime_type, size=self.size)
        return {
            "type": "resource_link",
            "uri": str(self.uri),
            "name": self.name or str(self.uri),
            **described,
        }


@dataclass
class EmbeddedResource(Block):
    """The text or the bytes of a resource, in place."""

    uri: str
    data: str | bytes
    mime_type: str | None = None

    def to_contents(self) -> dict[str, Any]:
        """The resource as `resources/read` lists it."""
        body = {"text": self.data} if isinstance(self.data, str) else {"blob": base64_text(self.data)}
        return given(uri=str(self.uri), mimeType=self.mime_type, **body, _meta=plain(self.meta))

    @classmethod
    def from_contents(cls, contents: dict[str, Any], **common: Any) -> EmbeddedResource:
        """Reads one item of `resources/read`."""
        data = contents["text"] if "text" in contents else binascii.a2b_base64(contents["blob"])
        if own := contents.get("_meta"):
            common["meta"] = (common.get("meta") or {}) | own
        return cls(contents["uri"], data, contents.get("mimeType"), **common)

    def _fields(self) -> dict[str, Any]:
        return {"type": "resource", "resource": self.to_contents()}


@dataclass
class Message:
    """One message of a prompt or of a sampling request. The use of a tool, or its result, is a dict."""

    content: str | Block | dict[str, Any]
    role: Literal["user", "assistant"] = "user"


def is_block_type(cls: type) -> bool:
    return issubclass(cls, Block) or part_of(cls) in ("block", "contents")


def block_to_wire(block: Any) -> dict[str, Any]:
    """Takes a block, text, or a block that is in its wire form already."""
    if isinstance(block, Block):
        return block.to_wire()
    if (part := part_of(type(block))) is not None:
        return {"type": "resource", "resource": to_wire(block)} if part == "contents" else to_wire(block)
    return {"type": "text", "text": plain(block)} if isinstance(block, str) else plain(block, exclude_none=True)


def messages_to_wire(messages: Iterable[Any]) -> list[dict[str, Any]]:
    """Takes messages, dicts or models with `role` and `content`, or content for the user to say."""
    wire = []
    for message in messages:
        if isinstance(message, dict) and "content" in message:
            role, content = message.get("role", "user"), message["content"]
        elif is_block_type(type(message)):
            role, content = "user", message
        else:
            role, content = getattr(message, "role", "user"), getattr(message, "content", message)
        blocks = [block_to_wire(block) for block in as_list(content)]
        wire.append({"role": role, "content": blocks if isinstance(content, list | tuple) else blocks[0]})
    return wire


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def block_from_wire(block: dict[str, Any]) -> Block:
    common: dict[str, Any] = {"annotations": block.get("annotations"), "meta": block.get("_meta")}
    match block["type"]:
        case "text":
            return Text(block["text"], **common)
        case "image" | "audio" as kind:
            media = Image if kind == "image" else Audio
            return media(binascii.a2b_base64(block["data"]), block["mimeType"], **common)
        case "resource":
            return EmbeddedResource.from_contents(block["resource"], **common)
        case "resource_link":
            common |= {name: block.get(name) for name in ("title", "description", "size")}
            return ResourceLink(block["uri"], block["name"], mime_type=block.get("mimeType"), **common)
        case other:
            raise ValueError(f"unknown type of content: {other!r}")
