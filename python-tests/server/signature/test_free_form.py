"""Free-form arguments are read without pydantic's tree, with the same result as beside a type that needs it."""

import json
import random
from datetime import date
from typing import Annotated, Any, Literal

import pytest
from pydantic import Field

from ferrule import Server
from support import call

HINTS = [
    Any,
    dict,
    list,
    dict[str, Any],
    dict[str, Any] | None,
    list[dict[str, Any]],
    dict[str, dict[str, Any]],
    dict[int, Any],
    dict[Literal["a"], Any],
    dict[Annotated[str, Field(min_length=2)], Any],
    Annotated[dict[str, Any], Field(min_length=1)],
    Annotated[list[Any], Field(max_length=1)],
    int,
    float,
    str,
    bool,
    list[float],
    Literal["a", "7"],
    Literal[2, 7],
]
SCALARS = ["null", "true", "7", "7.0", "-0", "0.5", "1e2", "1e999", "1" * 30, '"a"', '"7"', '"{}"', '"\\ud83d"', '"é"']


def any_json(generator, depth=2):
    items = [any_json(generator, depth - 1) for _ in range(generator.randrange(3))] if depth else []
    members = [f'"{generator.choice(["a", "7", "ab"])}":{item}' for item in items]
    return generator.choice([generator.choice(SCALARS), f"[{','.join(items)}]", f"{{{','.join(members)}}}"])


@pytest.mark.parametrize("hint", HINTS, ids=str)
def test_a_value_fares_alike_either_way(hint):
    def alone(value: hint, more: dict[str, Any] | None = None) -> str:
        return ascii(value)

    def beside_a_date(value: hint, more: date | None = None) -> str:
        return ascii(value)

    servers = [Server("test"), Server("test")]
    for server, function in zip(servers, (alone, beside_a_date), strict=True):
        server.register_tool(function, name="show")
    generator, admitted = random.Random(1), 0
    for text in [*SCALARS, *(any_json(generator) for _ in range(200))]:
        # Before 2.12, pydantic's own reading of JSON takes no huge integer for a float.
        if "float" in str(hint) and "1" * 30 in text:
            continue
        message = json.dumps(call("show", {"value": "here"})).replace('"here"', text)
        first, second = (server.handle(message) for server in servers)
        assert first == second, text
        admitted += '"isError":false' in first
    for server in servers:
        server.close()
    assert admitted


@pytest.mark.parametrize("count", [1, 1000, 100_000])
def test_rows_arrive_whole_and_a_late_mistake_is_named(server, count):
    rows = [{"id": number, "tags": [None, "é"]} for number in range(count)]

    @server.tool
    def keep(many: list[dict[str, Any]], limit: int = 3) -> bool:
        return (many, limit) == (rows, 3)

    assert server.call_tool("keep", {"many": rows}).text == "true"
    assert server.call_tool("keep", {"many": rows, "limit": "3"}).text == "true"
    assert str(count) in server.call_tool("keep", {"many": [*rows, 5]}).text
    assert "limt" in server.call_tool("keep", {"many": rows, "limt": 3}).text
