"""A server's questions as a client's callbacks see them, and their answers as the protocol writes them."""

from __future__ import annotations

import os
import re
from typing import Any

from ferrule._model.content import Block, Message, as_list, block_from_wire, block_to_wire
from ferrule._model.questions import Answer, Elicit, Root, Sample, Sampled
from ferrule._util.json import given, plain


def elicit_from_wire(params: dict[str, Any]) -> Elicit:
    if params.get("mode") == "url":
        return Elicit(params["message"], url=params["url"])
    return Elicit(params["message"], params["requestedSchema"])


def elicited_to_wire(answer: Any) -> dict[str, Any]:
    if answer is None or isinstance(answer, bool):
        answer = Answer("accept" if answer else "decline")
    elif not isinstance(answer, Answer):
        answer = Answer("accept", answer)
    return given(action=answer.action, content=plain(answer.data, exclude_none=True))


def sample_from_wire(params: dict[str, Any]) -> Sample:
    said = [(message["role"], block) for message in params["messages"] for block in as_list(message["content"])]
    options = {_snake_case(name): value for name, value in params.items() if name not in ("messages", "_meta")}
    return Sample([Message(_sampling_block(block), role) for role, block in said], **options)


def _sampling_block(block: dict[str, Any]) -> Block | dict[str, Any]:
    return block if block["type"] in ("tool_use", "tool_result") else block_from_wire(block)


def sampled_to_wire(answer: Any) -> dict[str, Any]:
    sampled = answer if isinstance(answer, Sampled) else Sampled(as_list(answer))
    blocks = [block_to_wire(block) for block in as_list(sampled.content)]
    return given(content=blocks, model=sampled.model or None, stopReason=sampled.stop_reason)


def root_to_wire(root: Root | str | os.PathLike[str]) -> dict[str, Any]:
    from pathlib import Path

    if isinstance(root, Root):
        return given(uri=root.uri, name=root.name)
    return {"uri": root if isinstance(root, str) and "://" in root else Path(root).expanduser().resolve().as_uri()}


def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
