"""Results that are not quite of their declared type, and output schemas that are true of what is written."""

import collections
import dataclasses
import datetime
import functools
import json
import pathlib
import types
from collections.abc import AsyncIterator, Iterator
from decimal import Decimal
from typing import Annotated, Any

import jsonschema
import numpy
import pandas
import pytest
from pydantic import (
    BaseModel,
    Field,
    PlainSerializer,
    SecretStr,
    computed_field,
    field_serializer,
    model_serializer,
)

from ferrule import Image, Server, Text


def sent(server, value, annotation):
    def give():
        return value

    if annotation is not None:
        give.__annotations__["return"] = annotation
    server.register_tool(give)
    result = server.call_tool("give")
    assert not result.is_error, result.text
    jsonschema.validate(result.structured_content, server.find_tool("give").get("outputSchema", {}))
    return json.loads(result.text)


class Row(BaseModel):
    name: str
    size: float | None = None


class Aliased(BaseModel):
    user_id: int = Field(alias="userId")


@dataclasses.dataclass
class Price:
    amount: float
    row: Row | None = None


class Timed(BaseModel):
    at: datetime.date

    @field_serializer("at")
    def as_number(self, value):
        return value.year


class Unset(BaseModel):
    a: int = None
    b: int = "auto"
    row: Row = None


class Doubled(BaseModel):
    n: int

    @computed_field
    def twice(self) -> int:
        return 2 * self.n


class Card(BaseModel):
    number: str

    @model_serializer
    def masked(self):
        return {"last": self.number[-2:]}


class Stamped(BaseModel):
    name: str

    @model_serializer(mode="wrap")
    def stamp(self, write):
        return write(self) | {"stamp": 1}


class Login(BaseModel):
    password: SecretStr = Field(min_length=12)


class Listing(BaseModel):
    names: list[str]

    def to_list(self):
        return self.names


class Cached(BaseModel):
    name: str

    @functools.cached_property
    def hash(self):
        return "hush"


def with_cache():
    cached = Cached(name="a")
    assert cached.hash
    return cached


FRAME = pandas.DataFrame({"name": ["a", "b"], "size": [1.5, None], "hash": ["hush", "hush"]})
ROWS = [{"name": "a", "size": 1.5}, {"name": "b", "size": None}]


@pytest.mark.parametrize(
    ("value", "annotation", "data"),
    [
        (numpy.int64(5), int, 5),
        (numpy.bool_(True), bool, True),
        (numpy.float32(0.5), float, 0.5),
        (Decimal("1.5"), float, 1.5),
        ("5", int, 5),
        (5, float, 5),
        ([Decimal("1.5"), numpy.int64(2)], list[float], [1.5, 2]),
        ({"a": Decimal("1.5")}, dict[str, float | None], {"a": 1.5}),
        (Price(Decimal("1.5")), Price, {"amount": 1.5, "row": None}),
        (["1"], list[int] | list[str], ["1"]),
        (pathlib.Path("a/b"), pathlib.Path | Row, "a/b"),
        (Listing.model_construct(names=("a",)), Listing | Row, {"names": ["a"]}),
        ({"user_id": 1}, Aliased, {"userId": 1}),
        (types.SimpleNamespace(name="a", hash="hush"), Row, {"name": "a"}),
        ((n for n in range(2)), list[int], [0, 1]),
        ({"a": (Decimal(n) for n in range(2))}, dict[str, list[float]], {"a": [0, 1]}),
        (numpy.arange(4).reshape(2, 2), None, [[0, 1], [2, 3]]),
        (numpy.arange(2), list[int], [0, 1]),
        (numpy.arange(2), numpy.ndarray, [0, 1]),
        (numpy.array(["2030-01-02"], "datetime64[ns]"), None, ["2030-01-02T00:00:00"]),
        ({"mean": numpy.float32(0.5), "all": numpy.arange(1)}, dict[str, Any], {"mean": 0.5, "all": [0]}),
        (FRAME[["name", "size"]], pandas.DataFrame, ROWS),
        (FRAME[["name", "size"]].set_index("name"), None, ROWS),
        (FRAME, list[Row], ROWS),
        (FRAME["name"].value_counts(), None, {"a": 1, "b": 1}),
        (pandas.Series([5, 5, 1]).value_counts(), None, {"5": 2, "1": 1}),
        (FRAME["name"], list[str], ["a", "b"]),
        (Timed(at="2030-01-02"), Timed, {"at": 2030}),
        (Unset(), Unset, {"a": None, "b": "auto", "row": None}),
        (Decimal("0.0000001"), Decimal, "1E-7"),
        (Login(password="x" * 12), Login, {"password": "**********"}),
        ({"n": 1}, Doubled, {"n": 1, "twice": 2}),
    ],
)
def test_what_stands_in_for_the_declared_type_is_converted(server, value, annotation, data):
    assert sent(server, value, annotation) == data


@pytest.mark.parametrize(
    ("value", "annotation", "data"),
    [
        ({"number": "1234", "hash": "hush"}, Card, {"last": "34"}),
        ([{"number": "1234", "hash": "hush"}], list[Card | Row], [{"last": "34"}]),
        ({"name": "a", "hash": "hush"}, Stamped, {"name": "a", "stamp": 1}),
        ({"at": "2030-01-02"}, Timed, {"at": 2030}),
        ({"password": "hush" * 3}, Login, {"password": "**********"}),
        (Price(1, collections.OrderedDict(name="a", hash="hush")), Price, {"amount": 1, "row": {"name": "a"}}),
        ({"x": [collections.OrderedDict(name="a", hash="hush")]}, dict[str, list[Row]], {"x": [{"name": "a"}]}),
        ({"name": "a", "hash": "hush"}, Annotated[datetime.date, PlainSerializer(str)] | Row, {"name": "a"}),
        (with_cache(), Cached, {"name": "a"}),
    ],
)
def test_a_stand_in_shows_no_more_than_an_instance(server, value, annotation, data):
    assert sent(server, value, annotation) == data


def test_converting_leaves_the_returned_value_as_it_was(server):
    price = Price(Decimal("1.5"))
    sent(server, price, Price)
    assert type(price.amount) is Decimal


def test_what_a_generator_yields_is_one_result(server):
    @server.tool
    async def rows(count: int) -> AsyncIterator[Row]:
        for index in range(count):
            yield {"name": str(index), "hash": "hush"}

    @server.tool
    def blocks() -> Iterator[str | Image]:
        yield "a"
        yield Image(b"png")

    assert server.find_tool("rows")["outputSchema"]["properties"]["result"]["type"] == "array"
    assert server.call_tool("rows", {"count": 2}).structured_content == {"result": [{"name": "0"}, {"name": "1"}]}
    assert server.call_tool("blocks").content == [Text("a"), Image(b"png")]


@pytest.mark.parametrize(
    ("value", "annotation", "problem"),
    [
        ("not found", dict, 'expected object, got string "not found"'),
        (None, Row, "expected object, got null"),
        ([{"name": 1}], list[Row], "result[0].name: expected string, got integer 1"),
        ([{"at": "soon"}], list[dict[str, datetime.date]], "does not have the format"),
        ("five", int, 'result: expected integer, got string "five"'),
    ],
)
def test_a_real_mismatch_is_logged_with_the_field_and_both_types(server, caplog, value, annotation, problem):
    def give() -> annotation:
        return value

    server.register_tool(give)
    assert "internal error" in server.call_tool("give").text
    server.close()
    assert problem in caplog.text


def test_an_unmasked_error_is_its_own_text():
    server = Server("open", mask_errors=False)
    server.register_tool(lambda: int("x"), name="fail")
    text = server.call_tool("fail").text
    server.close()
    assert text.endswith("invalid literal for int() with base 10: 'x'") and "internal error" not in text


FOR_TYPE_CHECKERS = """
from __future__ import annotations
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from late_models import Public
    from not_installed import Unknown

def found() -> list[Public]:
    return [{"name": "a", "hash": "hush"}]

def unknown() -> Unknown:
    return {"name": "a", "hash": "hush"}
"""


def test_a_class_that_is_imported_only_for_type_checkers(server, tmp_path, monkeypatch, caplog):
    (tmp_path / "late_models.py").write_text("import dataclasses\n@dataclasses.dataclass\nclass Public: name: str")
    (tmp_path / "late_tools.py").write_text(FOR_TYPE_CHECKERS)
    monkeypatch.syspath_prepend(tmp_path)
    import late_tools

    server.register_tool(late_tools.found)
    server.register_tool(late_tools.unknown)
    assert server.call_tool("found").structured_content == {"result": [{"name": "a"}]}
    refused = server.call_tool("unknown")
    assert refused.is_error and "hush" not in refused.text
    assert "define or import 'Unknown' at run time" in caplog.text


@pytest.mark.parametrize("value", [pandas.Series([4, 5], ["a", "a"]), pandas.DataFrame([[4, 5]], columns=["a", "a"])])
def test_a_table_that_json_would_lose_part_of_fails(server, caplog, value):
    server.register_tool(lambda: value, name="give")
    assert server.call_tool("give").is_error
    assert "JSON would keep only one" in caplog.text
