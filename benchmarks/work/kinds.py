"""What a piece of work is, and short ways to write a schema by hand."""

import base64
import functools
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Schema = dict[str, Any]

INTEGER, NUMBER, STRING, BOOLEAN, NULL = ({"type": name} for name in ("integer", "number", "string", "boolean", "null"))


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


@dataclass(frozen=True)
class Work:
    """A tool named `work` with one argument, `value`.

    Attributes:
        action: `count` returns the value's length, and `mirror` the value. `refuse` is `count` with a wrong value.
            `produce` returns data that the server holds. `image` returns a picture of `value` bytes.
        hint: The type of the data in Python.
        schema: The same for C, Perl and Rust, which do not take part without it.
        make: Makes the data.
        target: The least that `mcp`'s CPU time may be, as a multiple of Ferrule's in Python.
    """

    title: str
    action: Literal["count", "mirror", "refuse", "produce", "image"]
    hint: Any
    schema: Schema | None
    make: Callable[[random.Random], Any]
    target: float = 2

    @functools.cached_property
    def data(self) -> Any:
        return self.make(random.Random(1))

    def arguments(self) -> dict[str, Any]:
        return {"value": 0 if self.action == "produce" else self.data}

    def is_right(self, result: dict[str, Any]) -> bool:
        if self.action == "refuse":
            return result.get("isError") is True
        if self.action == "image":
            return base64.b64decode(result["content"][0]["data"]) == _picture(self.data)
        answer = len(self.data) if self.action == "count" else self.data
        return result.get("structuredContent") == (answer if isinstance(answer, dict) else {"result": answer})

    def function(self, image_class: Any, *, is_async: bool) -> Callable[..., Any]:
        """The tool for a Python server."""
        if self.action == "produce":
            from pydantic import TypeAdapter

            held = TypeAdapter(self.hint).validate_python(self.data)
            body, takes, gives = lambda _: held, int, self.hint
        elif self.action == "image":
            picture = _picture(self.data)
            body, takes, gives = lambda _: image_class(data=picture, format="png"), int, image_class
        elif self.action == "mirror":
            body, takes, gives = lambda value: value, self.hint, self.hint
        else:
            body, takes, gives = len, self.hint, int

        def work(value):
            return body(value)

        async def work_async(value):
            return body(value)

        chosen = work_async if is_async else work
        chosen.__annotations__ = {"value": takes, "return": gives}
        return chosen

    def definition(self) -> dict[str, Any]:
        """The tool for the other servers."""
        value = dict(self.schema or {})
        shared = {"$defs": value.pop("$defs")} if "$defs" in value else {}
        tool = {"name": "work", "inputSchema": record(value=value) | shared}
        if self.action == "image":
            return tool
        gives = value if self.action == "mirror" else INTEGER
        return tool | {"outputSchema": (gives if gives["type"] == "object" else record(result=gives)) | shared}


def _picture(size: int) -> bytes:
    return (bytes(range(256)) * (size // 256 + 1))[:size]
