"""What a parameter's type accepts reaches the function, even where the listed schema does not say so."""

import dataclasses
import datetime
import enum
import gc
from typing import Annotated, Any, Literal

import fastapi
import pytest
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictInt,
    StringConstraints,
    WrapValidator,
    create_model,
    field_validator,
    model_validator,
)
from typing_extensions import NotRequired, TypedDict, Unpack

from ferrule import Depends, Server, ToolError
from support import CAPABILITIES, call, text_of

SPLIT = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)


def outcome(annotation, sent, limit=1, task=False, **settings):
    """What a tool gets for its first parameter, or else the error."""
    received = []

    def tool(value, limit: int):
        received.append(value)
        assert limit == 1

    tool.__annotations__["value"] = annotation
    server = Server("desk", **settings)
    server.register_tool(tool, task=task)
    result = server.call_tool("tool", {"value": sent, "limit": limit})
    server.close()
    return result.text if result.is_error else repr(received[0])


class Tagged(BaseModel):
    tags: list[str]

    @field_validator("tags", mode="before")
    @classmethod
    def split(cls, value):
        return value.split()


class Named(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    user_id: int = Field(alias="userId")


class Chosen(BaseModel):
    size: int = Field(validation_alias=AliasChoices("size", "n", AliasPath("sizes", 0)))


class Point(BaseModel):
    x: int
    day: datetime.date | None = None

    @model_validator(mode="before")
    @classmethod
    def read(cls, value):
        if isinstance(value, str):
            return {"x": value.removeprefix("x=")}
        return {**value, "x": value["left"]} if "left" in value else value


class Wrapped(BaseModel):
    x: int

    @model_validator(mode="wrap")
    @classmethod
    def read(cls, value, handler):
        return handler({**value, "x": value["left"]} if "left" in value else value)


class Built(BaseModel):
    x: int

    def __init__(self, left=None, **fields):
        super().__init__(**({} if left is None else {"x": left}), **fields)


class Tolerant(BaseModel):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)
    code: str


class Colour(enum.Enum):
    RED = "red"

    @classmethod
    def _missing_(cls, value):
        return cls.RED if value == "RED" else None


class Level(enum.Enum):
    LOW = 1


@dataclasses.dataclass
class Place:
    city: str


class Branch(BaseModel):
    of: "Branch | Twig | None" = None
    numbers: Annotated[list[int], SPLIT] = []


class Twig(BaseModel):
    of: "Branch | Twig | None" = None
    twig: int


ACCEPTED = [
    (Annotated[list[str], SPLIT], "a,b", ["a", "b"]),
    (Annotated[list[int], SPLIT], "1,2", [1, 2]),
    (Annotated[list[int], SPLIT] | None, "1,2", [1, 2]),
    (list[Annotated[list[int], SPLIT]], ["1,2"] * 20, [[1, 2]] * 20),
    (Annotated[int, WrapValidator(lambda value, read: 0 if value == "none" else read(value))], "none", 0),
    (Annotated[int, PlainValidator(len)], "abc", 3),
    (Tagged, {"tags": "a b"}, Tagged(tags="a b")),
    (Named, {"user_id": 1}, Named(userId=1)),
    (Named, {"user_id": "1"}, Named(userId=1)),
    (Named, {"userId": 1}, Named(userId=1)),
    (Chosen, {"n": 1}, Chosen(size=1)),
    (Chosen, {"sizes": [1]}, Chosen(size=1)),
    (Point, "x=1", Point(x=1)),
    (Point, {"left": 1, "day": "2030-01-02"}, Point(x=1, day=datetime.date(2030, 1, 2))),
    (Wrapped, {"left": 1}, Wrapped(x=1)),
    (Built, {"left": 1}, Built(x=1)),
    (Tolerant, {"code": 7, "other": 1}, Tolerant(code="7")),
    (Colour, "RED", Colour.RED),
    (Annotated[str, StringConstraints(strip_whitespace=True, max_length=2)], " ab ", "ab"),
    (set[int], [1, 1], {1}),
    (bytes | bytearray | str, "abc", "abc"),
    (bytes | bytearray, "abc", b"abc"),
    (Branch, {"of": {"of": {"numbers": "1,2"}}}, Branch(of=Branch(of=Branch(numbers=[1, 2])))),
]


@pytest.mark.parametrize("how", [{}, {"limit": "1"}, {"task": True}], ids=["alone", "beside a repair", "as a task"])
@pytest.mark.parametrize(("annotation", "sent", "value"), ACCEPTED)
def test_hooks_aliases_and_normalisation(annotation, sent, value, how):
    assert outcome(annotation, sent, **how) == repr(value)


def test_a_hook_sees_what_was_sent_and_sees_it_once():
    seen = []
    hexadecimal = BeforeValidator(lambda text: seen.append(text) or int(text, 16))
    assert (outcome(Annotated[int, hexadecimal], "10"), seen) == ("16", ["10"])


@pytest.mark.parametrize(
    ("annotation", "sent", "problem"),
    [
        (list[int], [True], "value[0]: expected integer, got true"),
        (list[float], [True], "value[0]: expected number, got true"),
        (list[bool], [1], "value[0]: expected boolean, got 1"),
        (Literal[1, 2], True, "value: expected one of [1,2], got true"),
        (Literal[True], 1, "value: expected true, got 1"),
        (Level, True, "value: expected 1, got true"),
        (datetime.date, 0, "value: expected string, got 0"),
        (Place, {"city": "Oslo", "flor": 1}, 'value: unknown name "flor"'),
        (Named, {"userid": 1}, 'value: unknown name "userid"'),
        (Named, {}, "value.userId: Field required"),
        (Annotated[list[int], SPLIT], [True], "value.0: Input should be a valid integer"),
        (Annotated[list[int], SPLIT], "1,x", "value.1: Input should be a valid integer"),
        (Point, {"x": True}, "value.x: Input should be a valid integer"),
        (Point, {"x": 1, "dy": None}, "value.dy: Extra inputs are not permitted"),
        (Wrapped, {"x": 1, "y": 2}, "value.y: Extra inputs are not permitted"),
        (Tagged, {"tags": 5}, "value.tags: expected array, got 5"),
    ],
)
def test_the_refusals_stay(annotation, sent, problem):
    assert f'Invalid arguments for tool "tool": {problem}' in outcome(annotation, sent)


def test_what_a_hook_takes_is_not_blamed_for_another_mistake():
    text = outcome(Annotated[list[str], SPLIT], "a,b", limit="many")
    assert text.endswith('"tool": limit: expected integer, got "many"')


def test_a_hook_that_fails_is_the_servers_fault_unless_it_means_to():
    def refuse(value):
        raise ToolError("Not today.")

    assert "internal error" in outcome(Annotated[int, BeforeValidator(lambda value: {}[value])], 1)
    assert outcome(Annotated[int, BeforeValidator(refuse)], "x") == "Not today."


@pytest.mark.parametrize(
    ("annotation", "sent"),
    [
        (StrictInt, "5"),
        (StrictInt, 5.0),
        (Annotated[int | None, Field(strict=True)], "5"),
        (Annotated[bool, Field(strict=True)], "true"),
        (Annotated[list[int], Field(strict=True)], "[1]"),
    ],
)
def test_a_strict_field_is_not_repaired(annotation, sent):
    assert "Invalid arguments" in outcome(annotation, sent)


def test_a_strict_field_does_not_stop_the_repair_of_others():
    assert outcome(StrictInt, 5, limit="1") == "5"


def test_a_call_that_is_refused_starts_no_task(server):
    @server.tool(task=True)
    def total(numbers: list[int]):
        pass

    asking = call("total", {"numbers": ["x"]})
    asking["params"]["_meta"][CAPABILITIES] = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    assert "expected integer" in text_of(server.handle(asking))


def test_prompts_and_resources_have_hooks_too(server):
    def total(numbers: Annotated[int, BeforeValidator(lambda text: sum(map(int, text.split("+"))))]):
        return str(numbers)

    server.register_prompt(total)
    server.register_resource(total, "sum://{numbers}")
    assert server.get_prompt("total", {"numbers": "1+2"}).text == server.read_resource("sum://1+2").text == "3"


@pytest.mark.parametrize("was_enabled", [True, False])
def test_large_arguments_leave_the_collector_as_it_was(was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        assert "Invalid arguments" in outcome(list[Place], [{"city": "Oslo"}] * 5000 + [1])
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


def properties(server, function):
    server.register_tool(function)
    return server.find_tool(function.__name__)["inputSchema"]["properties"]


def test_each_way_to_describe_a_parameter(server):
    def find(query: Annotated[str, "What to find."], start: Annotated[int, Field(alias="from")], since: str | None):
        """Finds.

        Args:
            query: Less near.
            start: The first.
            since: A day.
        """

    described = {name: schema["description"] for name, schema in properties(server, find).items()}
    assert described == {"query": "What to find.", "from": "The first.", "since": "A day."}


class Options(TypedDict):
    query: Annotated[str, "What to find."]
    limit: NotRequired[int]


def test_a_typed_dict_of_keywords(server):
    def find(**options: Unpack[Options]):
        """Finds.

        Args:
            limit: How many.
        """
        return options

    assert properties(server, find) == {
        "query": {"type": "string", "description": "What to find."},
        "limit": {"type": "integer", "description": "How many."},
    }
    assert server.call_tool("find", {"query": "a"}).structured_content == {"query": "a"}
    assert server.call_tool("find", {"query": "a", "limit": "2"}).structured_content == {"query": "a", "limit": 2}
    assert "query: missing" in server.call_tool("find", {}).text
    assert 'unknown name "x"' in server.call_tool("find", {"query": "a", "x": 1}).text


def test_keywords_of_one_type(server):
    @server.tool
    def score(place: Place | None = None, **points: int):
        return points

    assert server.find_tool("score")["inputSchema"]["additionalProperties"] == {"type": "integer"}
    assert server.call_tool("score", {"a": 1, "b": "2"}).structured_content == {"a": 1, "b": 2}
    assert "b: expected integer" in server.call_tool("score", {"b": "x"}).text
    assert 'unknown name "x"' in server.call_tool("score", {"place": {"city": "Oslo", "x": 1}}).text


def test_another_keyword_cannot_replace_an_aliased_parameter(server):
    @server.tool
    def page(start: Annotated[int, Field(alias="from")], **rest: Any):
        return [start, rest]

    assert server.call_tool("page", {"from": 1, "start": "unchecked", "x": 2}).text == '[1,{"x":2}]'


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


def test_a_tag_with_a_default_is_listed_as_required(server):
    def feed(pet: Cat | Dog = Field(Cat(), discriminator="kind")):  # noqa: B008
        return pet.kind

    assert [form["required"] for form in properties(server, feed)["pet"]["anyOf"]] == [["kind"], ["kind"]]
    assert [server.call_tool("feed", sent).text for sent in ({}, {"pet": {"kind": "dog"}})] == ["cat", "dog"]


def test_a_default_that_can_change_is_copied_for_each_call(server):
    @server.tool
    def add_one(items: list[int] = []):  # noqa: B006
        items.append(1)
        return items

    assert [server.call_tool("add_one").text for _ in range(2)] == ["[1]", "[1]"]


@pytest.mark.parametrize("depends", [Depends(str), fastapi.Depends(str)], ids=["own", "fastapi"])
@pytest.mark.parametrize(
    "record",
    [
        lambda depends: dataclasses.make_dataclass("Query", [("user", Annotated[str, depends])]),
        lambda depends: create_model("Query", user=(Annotated[str, depends], ...)),
        lambda depends: list[create_model("Query", user=(str, depends))],
        lambda depends: TypedDict("Query", {"user": NotRequired[Annotated[str, depends]]}) | None,
    ],
)
def test_a_dependency_inside_an_argument_is_refused(record, depends):
    with pytest.raises(TypeError, match=r"Query\.user"):
        outcome(record(depends), {})
