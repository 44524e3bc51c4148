"""Questions for the client, and their answers."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, NoReturn, TypeVar

from ferrule._model.content import as_list, messages_to_wire
from ferrule._util.awaitable import Ready
from ferrule._util.json import camel_case, given

T = TypeVar("T")


@dataclass
class Answer(Ready, Generic[T]):
    """What the user did with a form or a URL. `data` is None unless a form was accepted."""

    action: Literal["accept", "decline", "cancel"]
    data: T | None = None

    def __bool__(self) -> NoReturn:
        # An accepted form can still say no, so neither truth value would be safe.
        raise TypeError("an answer is neither true nor false: read its action and its data")


@dataclass
class Sampled(Ready):
    """What the client's model said. `content` holds the blocks as the protocol writes them."""

    content: list[dict[str, Any]]
    model: str | None = None
    stop_reason: str | None = None

    @property
    def text(self) -> str:
        """The text blocks, one a line."""
        return "\n".join(block["text"] for block in self.content if block.get("type") == "text")


@dataclass
class Root:
    """A folder that the client works in."""

    uri: str
    name: str | None = None


@dataclass
class Elicit:
    """Asks the user to fill in a form, or with `url` to visit a page.

    `schema` is a model, dataclass or TypedDict with flat fields; a single type such as `str` or `bool`; a list
    of choices; a JSON Schema; or None for a plain confirmation.
    """

    message: str
    schema: Any = None
    _: KW_ONLY
    url: str | None = None

    def to_wire(self) -> dict[str, Any]:
        """The request as the protocol writes it."""
        if self.url is not None:
            if self.schema is not None:
                raise ValueError("a question has a schema or a url, not both")
            params: dict[str, Any] = {"mode": "url", "url": self.url}
        elif self.schema is None:
            params = {"requestedSchema": {"type": "object", "properties": {}}}
        elif isinstance(self.schema, dict):
            params = {"requestedSchema": self.schema}
        else:
            params = {"requestedSchema": self._form().schema}
        return {"method": "elicitation/create", "params": {"message": self.message, **params}}

    def read(self, response: dict[str, Any]) -> Answer[Any]:
        """Turns the client's response into an answer whose data has the schema's type."""
        if response["action"] != "accept" or self.schema is None:
            return Answer(response["action"])
        content = response.get("content") or {}
        return Answer("accept", content if isinstance(self.schema, dict) else self._form().read(content))

    def _form(self) -> Any:
        from ferrule._model.forms import form_for

        return form_for(tuple(self.schema) if isinstance(self.schema, list) else self.schema)


class Sample:
    """Asks the client's model. `options` are the protocol's: `system_prompt`, `temperature`, `tools` and so on."""

    def __init__(self, messages: Any, *, max_tokens: int | None = None, **options: Any) -> None:
        self.messages = as_list(messages)
        self.options = given(max_tokens=max_tokens, **options)

    def to_wire(self) -> dict[str, Any]:
        """The request as the protocol writes it."""
        messages = messages_to_wire(self.messages)
        return {
            "method": "sampling/createMessage",
            "params": camel_case({"messages": messages, **self.options}),
        }

    def read(self, response: dict[str, Any]) -> Sampled:
        """Turns the client's response into its result."""
        return Sampled(as_list(response["content"]), response.get("model"), response.get("stopReason"))


class ListRoots:
    """Asks which folders the client works in."""

    def to_wire(self) -> dict[str, Any]:
        """The request as the protocol writes it."""
        return {"method": "roots/list", "params": {}}

    def read(self, response: dict[str, Any]) -> list[Root]:
        """Turns the client's response into its roots."""
        return [Root(root["uri"], root.get("name")) for root in response["roots"]]


Question = Elicit | Sample | ListRoots
