"""Generated types and values, with pydantic as the judge of arguments and `jsonschema` as the judge of results.

`make test-pydantic` runs this on the oldest and the newest pydantic that the package allows.
"""

import collections
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import json
import pathlib
import random
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Union

import jsonschema
import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AnyUrl,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    RootModel,
    SecretStr,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    create_model,
)
from typing_extensions import NotRequired, TypedDict

from support import call

SEEDS = range(30)
TYPES_FOR_A_SEED = 10
VALUES_FOR_A_TYPE = 8
# Objects are left out, since a name that a record lacks is refused on purpose. So are true and 1 for each other.
STRAYS = [None, 2, -7, 2.0, 2.5, 10**30, "", "7", "true", "null", "[2]", "é\n", "2030-01-02", [], [2], ["a"]]


class Kind(NamedTuple):
    hint: Any
    make: Callable[[], Any]


class Colour(str, enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 2


def split(value):
    return value.split(",") if isinstance(value, str) else value


def year(day):
    return day and day.year


LEAVES = [
    (int, [0, -3, 10**30]),
    (float, [0.5, 7, 7.0, 1e300]),
    (bool, [True, False]),
    (str, ["", "7", "[2]", "null", "é\u2028"]),
    (bytes, ["abc"]),
    (type(None), [None]),
    (Any, [2, "2", [None], 2.0]),
    (decimal.Decimal, ["0.0000001", "1E+3", 2.5, 7]),
    (datetime.date, ["2030-01-02"]),
    (datetime.datetime, ["2030-01-02T03:04:05", "2030-01-02T03:04:05.5+01:00"]),
    (datetime.time, ["03:04:05"]),
    (datetime.timedelta, ["PT0.5S", "-P1D"]),
    (uuid.UUID, ["12345678123456781234567812345678"]),
    (pathlib.PurePosixPath, ["a/b"]),
    (ipaddress.IPv4Address, ["127.0.0.1"]),
    (AnyUrl, ["notes://today/é"]),
    (Annotated[SecretStr, Field(min_length=11)], ["hush" * 3]),
    (Colour, ["red"]),
    (Level, [2]),
    (Literal["a", 2, None], ["a", 2, None]),
    (Annotated[int, Field(ge=2, strict=True)], [2, 9]),
    (Annotated[str, StringConstraints(strip_whitespace=True, max_length=2)], [" ab  ", "a"]),
    (Annotated[str, Field(pattern=r"^\w+$")], ["José"]),
    (Annotated[str, Field(max_length=2), AfterValidator(lambda text: text * 3)], ["ab"]),
    (Annotated[list[str], BeforeValidator(split)], ["a,b", ["a"]]),
    (Annotated[datetime.date, PlainSerializer(year)], ["2030-01-02"]),
    (set[int], [[2, 2, 3]]),
    (frozenset[str], [["a"]]),
    (dict[int, float], [{"2": 7}]),
]


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.count = 0
        self.stray_rate = 0

    def kind(self, depth):
        if depth == 0 or self.rng.random() < 0.15:
            hint, values = self.rng.choice(LEAVES)
            kind = Kind(hint, lambda: self.rng.choice(values))
        else:
            forms = [self.array, self.mapping, self.pair, self.union, self.optional, self.root, *[self.record] * 3]
            kind = self.rng.choice(forms)(self.kind(depth - 1), depth)
        return Kind(kind.hint, lambda: self.rng.choice(STRAYS) if self.rng.random() < self.stray_rate else kind.make())

    def array(self, item, depth):
        cls = self.rng.choice([list, list, Sequence, collections.deque])
        return Kind(cls[item.hint], lambda: [item.make() for _ in range(self.rng.randrange(3))])

    def mapping(self, item, depth):
        cls = self.rng.choice([dict, Mapping, collections.OrderedDict])
        return Kind(cls[str, item.hint], lambda: {"key": item.make()})

    def pair(self, first, depth):
        second = self.kind(depth - 1)
        return Kind(tuple[first.hint, second.hint], lambda: [first.make(), second.make()])

    def union(self, first, depth):
        second = self.kind(depth - 1)
        # Where text could be either, Ferrule gives `str` and pydantic whichever is first. In this order they agree.
        members = [member for hint in (first.hint, second.hint) for member in members_of(hint)]
        hint = Union[tuple(sorted(members, key=lambda member: member is bytes))]  # noqa: UP007
        return Kind(hint, lambda: self.rng.choice([first, second]).make())

    def optional(self, item, depth):
        return Kind(Union[item.hint, None], lambda: self.rng.choice([item.make(), None]))  # noqa: UP007

    def root(self, item, depth):
        return Kind(RootModel[list[item.hint]], lambda: [item.make()])

    def record(self, first, depth):
        second, self.count = self.kind(depth - 1), self.count + 1
        name, one, other = f"Record{self.count}", f"one{self.count}", f"other{self.count}"
        names = [one]
        match self.rng.randrange(5):
            case 0:
                hint = dataclasses.make_dataclass(name, [(one, first.hint), (other, second.hint, None)])
            case 1:
                hint = TypedDict(name, {one: first.hint, other: NotRequired[second.hint]})
            case style:
                names += [one.upper()] if style > 2 else []
                field = [Field(), Field(alias=names[-1]), Field(validation_alias=AliasChoices(*names))][style - 2]
                fields = {one: (first.hint, field), other: (second.hint, None)}
                hint = create_model(name, __config__=ConfigDict(populate_by_name=style == 3), **fields)
        return Kind(
            hint, lambda: {self.rng.choice(names): first.make(), **self.rng.choice([{}, {other: second.make()}])}
        )


def members_of(hint):
    return hint.__args__ if getattr(hint, "__origin__", None) is Union else [hint]


def spelt(value):
    """The value with the types of all its parts, which `==` would not tell apart."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return type(value), spelt(vars(value))
    if isinstance(value, Mapping):
        return type(value), {key: spelt(item) for key, item in value.items()}
    if isinstance(value, list | tuple | collections.deque):
        return type(value), [spelt(item) for item in value]
    return type(value), value


def cases(seed):
    """Types, each with the values that pydantic takes for it in strict JSON mode and what it makes of them."""
    generator = Generator(seed)
    for _ in range(TYPES_FOR_A_SEED):
        kind = generator.kind(3)
        adapter, taken = TypeAdapter(kind.hint), []
        for attempt in range(VALUES_FOR_A_TYPE):
            generator.stray_rate = 0.15 * (attempt % 2)
            sent = kind.make()
            try:
                taken.append((sent, adapter.validate_json(json.dumps(sent), strict=True)))
            except ValidationError:
                continue
        yield kind.hint, taken


def tool(function, annotations):
    function.__annotations__ = annotations
    return function


@pytest.mark.parametrize("seed", SEEDS)
def test_what_pydantic_takes_reaches_the_function_unchanged(server, seed):
    received, count = [], 0
    for index, (hint, taken) in enumerate(cases(seed)):
        server.register_tool(tool(lambda value: received.append(value), {"value": hint}), name=str(index))
        jsonschema.Draft202012Validator.check_schema(server.find_tool(str(index))["inputSchema"])
        for sent, made in taken:
            result = server.call_tool(str(index), {"value": sent})
            assert not result.is_error, (hint, sent, result.text)
            assert spelt(received.pop()) == spelt(made), (hint, sent)
            count += 1
    assert count > TYPES_FOR_A_SEED


@pytest.mark.parametrize("seed", SEEDS)
def test_every_result_that_is_sent_fits_its_listed_schema(server, seed):
    returned, count = [], 0
    for index, (hint, taken) in enumerate(cases(seed)):
        server.register_tool(tool(lambda: returned.pop(), {"return": hint}), name=str(index))
        schema = server.find_tool(str(index)).get("outputSchema")
        if schema is None:
            continue
        judge = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
        instances = [made for _, made in taken if not isinstance(made, bytes)]
        for number, value in enumerate([*instances, *(sent for sent, _ in taken), *STRAYS]):
            returned.append(value)
            result = server.handle(call(str(index)))["result"]
            # A value of the declared type must be sent. Anything else may be refused.
            assert not (result["isError"] and number < len(instances)), (hint, value)
            if not result["isError"]:
                judge.validate(result["structuredContent"])
                count += 1
    assert count > TYPES_FOR_A_SEED
