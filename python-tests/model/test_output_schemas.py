"""Hand-written output schemas that do not describe an object."""

import json

import pytest

from support import OLDER, call, initialize, older, piped, request, text_of

CASES = [
    ({"type": "array"}, [1, 2]),
    ({"type": "array", "items": {"type": "string"}}, ["a", "b"]),
    ({"type": "array"}, []),
    ({"type": "integer"}, 7),
    ({"type": "boolean"}, False),
    ({"type": "string"}, "seven"),
    ({"type": ["object", "null"]}, None),
    ({"anyOf": [{"type": "array"}, {"type": "object"}]}, [1]),
    ({"$ref": "#/$defs/rows", "$defs": {"rows": {"type": "array"}}}, [{"id": 1}]),
]


@pytest.mark.parametrize(("schema", "value"), CASES)
def test_the_value_is_the_structured_content(server, schema, value):
    server.register_tool(lambda: value, name="get", output_schema=schema)
    with piped(server) as pipe:
        assert pipe.ask(request("tools/list"))["result"]["tools"][-1]["outputSchema"] == schema
        result = pipe.ask(call("get"))["result"]
    assert (result["isError"], result["structuredContent"]) == (False, value)


@pytest.mark.parametrize("revision", OLDER)
@pytest.mark.parametrize(("schema", "value"), CASES)
def test_an_older_client_gets_it_as_text(server, revision, schema, value):
    server.register_tool(lambda: value, name="get", output_schema=schema)
    with piped(server) as pipe:
        pipe.ask(initialize(revision))
        assert "outputSchema" not in pipe.ask(older("tools/list"))["result"]["tools"][-1]
        response = pipe.ask(older("tools/call", name="get"))
    assert not response["result"]["isError"] and "structuredContent" not in response["result"]
    assert (text_of(response) if isinstance(value, str) else json.loads(text_of(response))) == value


@pytest.mark.parametrize("value", [["x"], {"result": [1]}, "text", None])
def test_a_value_that_does_not_fit_is_an_error(server, value):
    server.register_tool(lambda: value, name="get", output_schema={"type": "array", "items": {"type": "integer"}})
    assert server.call_tool("get").is_error
