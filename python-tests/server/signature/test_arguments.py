"""Repair of what models really send, and errors that a model can act on."""

import datetime
import enum
import re
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from ferrule import Server

REQUIRED = object()


class Place(BaseModel):
    city: str
    floor: int = 1


def outcome(annotation, sent, default=REQUIRED, **settings):
    """What a tool with one parameter gets, or else the error."""
    received = []

    def tool(value):
        received.append(value)

    tool.__annotations__ = {"value": annotation}
    tool.__defaults__ = None if default is REQUIRED else (default,)
    server = Server("desk", **settings)
    server.register_tool(tool)
    result = server.call_tool("tool", {"value": sent})
    server.close()
    assert result.is_error != bool(received)
    return result.text if result.is_error else repr(received[0])


@pytest.mark.parametrize(
    ("annotation", "sent", "value"),
    [
        (list[int], "[1,2]", [1, 2]),
        (list[int], ' ["1", 2.0]\n', [1, 2]),
        (dict[str, str], '{"city":"Oslo"}', {"city": "Oslo"}),
        (dict[str, int], {"a": "1"}, {"a": 1}),
        (Place, '{"city":"Oslo","floor":"3"}', Place(city="Oslo", floor=3)),
        (list[Place], ['{"city":"Oslo","floor":null}'], [Place(city="Oslo")]),
        (tuple[int, str], ["1", "2"], (1, "2")),
        (int, "890", 890),
        (int, 890.0, 890),
        (int, "8.9e2", 890),
        (int, 10**30 + 1, 10**30 + 1),
        (list[int], [10**30 + 1], [10**30 + 1]),
        (float, "1.5", 1.5),
        (float, 2, 2.0),
        (bool, "true", True),
        (bool, "False", False),
        (Literal[1, 2], "2", 2),
        (int | None, "5", 5),
        (int | None, "null", None),
        (int | list[int], "[1]", [1]),
        (list[int] | Place, {"city": "Oslo", "floor": "2"}, Place(city="Oslo", floor=2)),
        # Text that merely looks like JSON.
        (str, "[1,2]", "[1,2]"),
        (str, "null", "null"),
        (str | None, "null", "null"),
        (str | list[int], "[1,2]", "[1,2]"),
        (int | str, "890", "890"),
        (list[str], '["1","true"]', ["1", "true"]),
        (Any, '{"a":1}', '{"a":1}'),
        (Any, 2.0, 2.0),
    ],
)
def test_repair(annotation, sent, value):
    assert outcome(annotation, sent) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "default", "value"),
    [(int, 7, 7), (int | None, 7, None), (int | None, None, None), (str, "x", "x"), (list[int], [1], [1])],
)
def test_null_is_the_default_unless_it_is_allowed(annotation, default, value):
    assert outcome(annotation, None, default) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "sent", "problem"),
    [
        (int, None, "value: expected integer, got null"),
        (int, "many", 'value: expected integer, got "many"'),
        (int, True, "value: expected integer, got true"),
        (int, 1.5, "value: expected integer, got 1.5"),
        (int, "1.5", 'value: expected integer, got "1.5"'),
        (int, "1,000", 'value: expected integer, got "1,000"'),
        (int, "1" * 30, "value: expected integer"),
        (int, 1e30, "value: write an integer this large with all its digits"),
        (int, "9007199254740993.0", "value: write an integer this large"),
        (float, "NaN", 'value: expected number, got "NaN"'),
        (bool, 1, "value: expected boolean, got 1"),
        (bool, "no", 'value: expected boolean, got "no"'),
        (str, 1.10, "value: expected string, got 1.1"),
        (list[int], 1, "value: expected array, got 1"),
        (list[int], '[1,"x"]', 'value[1]: expected integer, got "x"'),
        (list[Place], [{"floor": "2"}], "value[0].city: missing, expected string"),
        (Place, {"city": "Oslo", "flor": 2}, 'value: unknown name "flor" (the names are city, floor)'),
        (Place | None, {"city": 1}, "value.city: expected string, got 1"),
        (int | bool, "x", 'value: expected integer or boolean, got "x"'),
        (Literal["a", "b"], "c", 'value: expected one of ["a","b"], got "c"'),
        (Annotated[int, Field(ge=1)], 0, "value: 0 is less than the minimum of 1"),
        (Annotated[int, Field(ge=1)], "0", "value: 0 is less than the minimum of 1"),
        (datetime.date, "tomorrow", "value: Input should be a valid date"),
    ],
)
def test_what_is_not_certain_is_refused_with_the_reason(annotation, sent, problem):
    assert f'Invalid arguments for tool "tool": {problem}' in outcome(annotation, sent)


def test_a_union_with_two_readings_is_refused():
    assert "fits none of the allowed forms" in outcome(tuple[int, str] | tuple[str, int], ["1", "2"])


def test_an_error_stays_short():
    text = outcome(list[int], ["x" * 1000] * 1000)
    assert len(text) < 2000 and text.count("expected integer") == 8 and text.endswith("; and more")


class Cat(BaseModel):
    kind: Literal["cat"]
    coat: Literal["long", "short"]


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: int


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        ({"kind": "cat", "coat": "none"}, 'value.coat: expected one of ["long","short"], got "none"'),
        ({"kind": "dog"}, "value.tricks: missing, expected integer"),
        ({"kind": "cow", "tricks": 1}, 'value.kind: expected one of ["cat","dog"], got "cow"'),
        (7, "value: expected object or null, got 7"),
    ],
)
def test_a_tag_decides_whose_problems_are_shown(sent, problem):
    assert outcome(Cat | Dog | None, sent) == f'Invalid arguments for tool "tool": {problem}'


def by_hand(server, schema, sent, **beside):
    whole = {"type": "object", "properties": {"value": schema}, **beside}
    server.register_tool(lambda value="absent": repr(value), name="raw", input_schema=whole)
    return server.call_tool("raw", {"value": sent}).text


@pytest.mark.parametrize("sent", ["12345", "[1,2]", "true", "null"])
@pytest.mark.parametrize(
    "schema",
    [
        {"maxLength": 2},
        {"type": ["string", "integer", "array"], "maxLength": 2},
        {"allOf": [{"maxLength": 2}]},
        {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "integer"}]},
        {"if": {"type": "string"}, "then": {"maxLength": 2}},
    ],
)
def test_repair_does_not_dodge_a_bound_on_strings(server, schema, sent):
    assert f'value: "{sent}" is longer than 2 characters' in by_hand(server, schema, sent)


@pytest.mark.parametrize("draft", ["draft-04", "draft-06", "draft-07"])
@pytest.mark.parametrize(
    "schema", [{"format": "date-time"}, {"contentEncoding": "base64"}, {"contentMediaType": "application/json"}]
)
def test_formats_and_content_are_annotations_in_every_draft(server, draft, schema):
    assert by_hand(server, schema, "at noon", **{"$schema": f"http://json-schema.org/{draft}/schema#"}) == "'at noon'"


INTEGER = {"type": "integer"}


@pytest.mark.parametrize(
    ("schema", "sent", "value"),
    [
        ({"$id": "urn:inner", "$ref": "#/$defs/n", "$defs": {"n": INTEGER}}, "1", 1),
        (
            {"unevaluatedProperties": INTEGER, "allOf": [{"properties": {"a": {}}}]},
            {"a": "1", "b": "1"},
            {"a": "1", "b": 1},
        ),
        ({"allOf": [{"type": "object"}, {"properties": {"a": INTEGER}}]}, '{"a":"1"}', {"a": 1}),
        ({"items": INTEGER, "contains": {"const": 1}}, ["1"], [1]),
        (
            {
                "properties": {"a": INTEGER},
                "if": {"properties": {"a": {"const": 1}}},
                "then": {"properties": {"b": INTEGER}},
                "else": {"properties": {"c": INTEGER}},
            },
            {"a": "1", "b": "2", "c": "3"},
            {"a": 1, "b": 2, "c": "3"},
        ),
    ],
)
def test_repair_follows_every_keyword(server, schema, sent, value):
    assert by_hand(server, schema, sent) == repr(value)


@pytest.mark.parametrize("sent", ["1", 1.0])
def test_an_older_draft_is_repaired_by_its_own_rules(server, sent):
    schema = {"items": [{"$ref": "#/definitions/n", "type": "string"}]}
    beside = {"$schema": "http://json-schema.org/draft-04/schema#", "definitions": {"n": INTEGER}}
    assert by_hand(server, schema, [sent], **beside) == "[1]"


def test_an_unknown_argument_lists_the_real_names(server):
    ran = []
    server.register_tool(lambda queue="", dry_run=False: ran.append(queue), name="purge")
    server.register_tool(lambda: ran.append(""), name="bare")
    assert 'unknown name "dryrun" (the names are queue, dry_run)' in server.call_tool("purge", {"dryrun": True}).text
    assert 'unknown name "x" (none are taken)' in server.call_tool("bare", {"x": 1}).text
    assert ran == []


def test_unknown_arguments_can_be_dropped():
    server = Server("desk", unknown_arguments="ignore")
    server.register_tool(lambda n=0: n, name="number")
    server.register_tool(lambda **rest: rest, name="rest")
    server.register_tool(lambda: 0, name="closed", input_schema={"type": "object", "additionalProperties": False})
    assert server.call_tool("number", {"n": 10**30, "dryrun": True}).text == str(10**30)
    assert server.call_tool("rest", {"x": 1}).structured_content == {"x": 1}
    assert 'unknown name "x"' in server.call_tool("closed", {"x": 1}).text
    assert outcome(Place, {"city": "Oslo", "flor": 2}, unknown_arguments="ignore") == repr(Place(city="Oslo"))


def test_hand_written_schemas_are_repaired_too(server):
    schema = {
        "type": "object",
        "$defs": {"count": {"$anchor": "count", "type": "integer"}},
        "properties": {"a/b": {"$ref": "#count"}, "either": {"type": ["boolean", "null"]}},
        "patternProperties": {"^n_": {"allOf": [{"type": "number"}]}},
    }
    server.register_tool(lambda **given: given, name="raw", input_schema=schema)
    result = server.call_tool("raw", {"a/b": "1", "either": "true", "n_x": "1.5", "free": "2"})
    assert result.structured_content == {"a/b": 1, "either": True, "n_x": 1.5, "free": "2"}


def test_a_null_that_the_type_allows_is_not_the_same_as_leaving_it_out(server):
    class Patch(BaseModel):
        assignee: str | None = None
        title: str | None = None

    @server.tool
    def update(patch: Patch):
        return patch.model_dump(exclude_unset=True)

    assert server.call_tool("update", {"patch": {"assignee": None}}).structured_content == {"assignee": None}


def test_a_large_number_does_not_stop_the_repair_of_other_arguments(server):
    @server.tool
    def count(moles: int, atoms: float, big: int, places: int = 3):
        return [moles, atoms, big, places]

    result = server.call_tool("count", {"moles": "5", "atoms": 6.02e23, "big": 10**30 + 1, "places": None})
    assert result.structured_content == {"result": [5, 6.02e23, 10**30 + 1, 3]}


@pytest.mark.parametrize(("pattern", "good"), [(r"^\w+$", "José"), (re.compile("^abc$", re.I), "ABC"), ("^a+$", "aa")])
def test_a_pattern_means_what_it_means_in_python(pattern, good):
    assert outcome(Annotated[str, Field(pattern=pattern)], good) == repr(good)
    assert "Invalid arguments" in outcome(Annotated[str, Field(pattern=pattern)], "a b")


def test_parameters_with_and_without_a_field_keep_their_order_and_get_fresh_defaults(server):
    @server.tool
    def mixed(
        a: list[int],
        b: Annotated[int, Field(gt=0, alias="B")],
        c: list[int] = [],  # noqa: B006
        d: str = Field("x"),
        e: int = ...,
    ) -> str:
        c.append(b)
        return f"{a} {c} {d} {e}"

    schema = server.list_tools()[-1]["inputSchema"]
    assert (list(schema["properties"]), schema["required"]) == (["a", "B", "c", "d", "e"], ["a", "B", "e"])
    for _ in range(2):
        assert server.call_tool("mixed", {"a": [1], "B": 2, "e": 3}).text == "[1] [2] x 3"


def test_an_integer_enum_takes_no_boolean(server):
    class Switch(enum.IntEnum):
        OFF = 0
        ON = 1

    @server.tool
    def turn(to: Switch, others: list[Switch | str] = ()) -> str:
        return repr([to, *others])

    assert server.call_tool("turn", {"to": 1, "others": [0, "1"]}).text == "[<Switch.ON: 1>, <Switch.OFF: 0>, '1']"
    for wrong in ({"to": True}, {"to": False}):
        assert server.call_tool("turn", wrong).is_error
