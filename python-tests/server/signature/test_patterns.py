"""Schemas whose patterns have lookarounds or backreferences."""

import pytest

from ferrule import Server

HURTFUL_NAMES = {f"{'a' * 64}!{n}": n for n in range(5000)}


def verdict(schema, value, **beside):
    server = Server("desk")
    server.register_tool(
        lambda value: "ok", name="check", input_schema={"type": "object", "properties": {"value": schema}, **beside}
    )
    try:
        return server.call_tool("check", {"value": value}).text
    finally:
        server.close()


def test_a_string_for_a_backtracking_pattern_has_a_greatest_length():
    schema = {"pattern": r"(?=.*\d)(?=.*[A-Z])"}
    assert verdict(schema, "A1".ljust(16 << 10, "a")) == "ok"
    assert "does not match" in verdict(schema, "abc")
    assert "16 KiB" in verdict(schema, "A1".ljust((16 << 10) + 1, "a"))
    assert "16 KiB" in verdict(schema, "a" * 1_000_000 + "\nA1")
    assert "16 KiB" in verdict({"patternProperties": {schema["pattern"]: True}}, {"a" * 1_000_000 + "\nA1": 1})


@pytest.mark.parametrize("pattern", [r"^(?=.*\d)(?=.*[A-Z]).{8,}$", r"^(?!\s*$).+", r"^(?<word>\w+)$"])
def test_a_pattern_that_only_looks_as_if_it_backtracks_takes_any_length(pattern):
    assert verdict({"pattern": pattern}, "a" * 1_000_000 + "A1") == "ok"
    assert f'value does not match "{pattern}"' in verdict({"pattern": pattern}, " " * 1_000_000)
    assert verdict({"pattern": pattern}, 7) == "ok"


def test_a_match_that_was_given_up_is_no_mismatch():
    forbidding = {"not": {"pattern": r"^(a+)+\1b|secret"}}
    assert verdict(forbidding, "aa") == "ok"
    assert "takes too long" in verdict(forbidding, "a" * 64 + " secret")


def test_one_match_has_a_greatest_number_of_steps_back():
    schema = {"pattern": r"(?<![a-z])secret"}
    assert verdict(schema, " secret".rjust(16 << 10, "a")) == "ok"
    assert "does not match" in verdict({"pattern": r"^(a|aa)+\1b"}, "a" * 15)
    assert "takes too long" in verdict({"pattern": r"^(a|aa)+\1b"}, "a" * 24)


def test_a_possessive_quantifier_is_on_the_clock():
    assert "takes too long" in verdict({"patternProperties": {"^(a|aa)+(a++)$": True}}, HURTFUL_NAMES)


TABLE = {"patternProperties": {r"^(a+)+\1$": True}}


@pytest.mark.parametrize(
    ("schema", "definitions"),
    [
        ({"$id": "urn:inner", "$ref": "#/$defs/t", "$defs": {"t": TABLE}}, {"t": {}}),
        ({"$ref": "#table"}, {"t": {"$anchor": "table", **TABLE}}),
        ({"$dynamicRef": "#table"}, {"t": {"$dynamicAnchor": "table", **TABLE}}),
    ],
    ids=["inner id", "anchor", "dynamic anchor"],
)
def test_names_are_on_the_clock_behind_any_reference(schema, definitions):
    assert verdict(schema, {"aaaa": 1}, **{"$defs": definitions}) == "ok"
    assert "takes too long" in verdict(schema, HURTFUL_NAMES, **{"$defs": definitions})
