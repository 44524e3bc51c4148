"""Equivalent spellings of a URI, and the parts of a template that are optional or lists."""

import json

import pytest

from ferrule import McpError
from support import initialize, notification, older, piped, request

EQUIVALENT = [
    ("file:///café/menu", "file:///caf%C3%A9/menu"),
    ("file:///caf%C3%A9/menu", "file:///caf%c3%a9/menu"),
    ("file:///caf%c3%a9/menu", "file:///café/menu"),
    ("file:///my notes/menu", "file:///my%20notes/menu"),
    ("file:///my%20notes/menu", "file:///my notes/menu"),
    ("file:///~ann/menu", "file:///%7Eann/menu"),
    ("file:///100%/menu", "file:///100%25/menu"),
    ("file:///a/menu", "FILE:///a/./menu"),
    ("https://Example.com/menu", "https://example.COM:443/menu"),
]
DIFFERENT = [
    ("file:///a/b/menu", "file:///a%2Fb/menu"),
    ("file:///a/menu", "file:///A/menu"),
    ("file:///a b/menu", "file:///a%2520b/menu"),
    ("ftp://ann@host/menu", "ftp://Ann@host/menu"),
    ("https://example.com/menu", "https://example.com:80/menu"),
]


@pytest.mark.parametrize(("registered", "asked"), [*EQUIVALENT, ("file:///a/menu", "file:///a/b/../menu")])
def test_a_resource_answers_to_an_equivalent_uri(server, registered, asked):
    server.register_resource(lambda: "soup", registered)
    assert server.read_resource(asked).text == "soup"
    assert server.list_resources()[0]["uri"] == registered
    server.remove_resource(asked)
    assert server.list_resources() == []


@pytest.mark.parametrize(("registered", "asked"), EQUIVALENT)
def test_a_template_answers_to_an_equivalent_uri(server, registered, asked):
    server.register_resource(lambda name: name, registered.replace("menu", "{name}"))
    assert server.read_resource(asked).text == "menu"


@pytest.mark.parametrize(("registered", "asked"), DIFFERENT)
def test_other_uris_stay_apart(server, registered, asked):
    server.register_resource(lambda: "soup", registered)
    server.register_resource(lambda name: name, registered.replace("menu", "{name}"))
    with pytest.raises(McpError, match="not found"):
        server.read_resource(asked)


def test_the_exact_spelling_wins(server):
    server.register_resource(lambda: "upper", "user://Ann")
    server.register_resource(lambda: "lower", "user://ann")
    assert [server.read_resource(uri).text for uri in ("user://Ann", "user://ann")] == ["upper", "lower"]


@pytest.mark.parametrize(("watched", "updated"), EQUIVALENT)
def test_a_listener_hears_of_a_resource_in_its_own_spelling(server, watched, updated):
    server.register_resource(lambda: "soup", updated)
    with piped(server) as pipe:
        pipe.ask(request("subscriptions/listen", notifications={"resourceSubscriptions": [watched]}))
        server.notify_resource_updated("file:///other")
        server.notify_resource_updated(updated)
        assert pipe.receive()["params"]["uri"] == watched


@pytest.mark.parametrize(("watched", "updated"), EQUIVALENT)
def test_an_older_client_subscribes_and_unsubscribes_in_any_spelling(server, watched, updated):
    server.register_resource(lambda: "soup", updated)
    with piped(server) as pipe:
        pipe.ask(initialize())
        pipe.send(notification("notifications/initialized"))
        for uri in (watched, "file:///last"):
            pipe.ask(older("resources/subscribe", uri=uri))
        server.notify_resource_updated(updated)
        assert pipe.receive()["params"]["uri"] == watched
        pipe.ask(older("resources/unsubscribe", uri=updated))
        server.notify_resource_updated(watched)
        server.notify_resource_updated("file:///last")
        assert pipe.receive()["params"]["uri"] == "file:///last"


@pytest.mark.parametrize(
    ("template", "uri", "values"),
    [
        ("x://{a}{/b}", "x://One", {"a": "One"}),
        ("x://{a}{/b}", "x://1/2", {"a": "1", "b": "2"}),
        ("x://{a}{/b}{/c}{?d}", "x://1/2?d=4", {"a": "1", "b": "2", "d": "4"}),
        ("x:///{a}{.b}", "x:///f", {"a": "f"}),
        ("x:///{a}{.b}", "x:///f.tar.gz", {"a": "f.tar", "b": "gz"}),
        ("x:///{a}{.b}{/c}", "x:///f.txt", {"a": "f", "b": "txt"}),
        ("x://all{/a*}", "x://all", {}),
        ("x://{a}.Example.com/b", "x://One.example.COM/b", {"a": "One"}),
        ("x:///{a}0{b}", "x:///10%20z", {"a": "1", "b": " z"}),
        ("x://all{?a*}", "x://all?a=1", {"a": ["1"]}),
        ("x://all{?a*,b}", "x://all?a=1,2&b=3&%61=4", {"a": ["1,2", "4"], "b": "3"}),
        ("x://all{?größe}", "x://all?gr%C3%B6%C3%9Fe=1", {"größe": "1"}),
    ],
)
def test_variables(server, template, uri, values):
    server.register_resource(lambda **given: given, template)
    assert json.loads(server.read_resource(uri).text) == values


def test_a_segment_that_the_handler_needs_is_not_optional(server):
    server.register_resource(lambda a, b: "both", "x://{a}{/b}")
    server.register_resource(lambda a: "one", "x://{a}")
    assert server.read_resource("x://1").text == "one"


@pytest.mark.parametrize(
    ("template", "hint", "uri", "value"),
    [
        ("x://all{?tag}", list[str], "x://all?tag=a&tag=b", ["a", "b"]),
        ("x://all{?tag}", list[str], "x://all?tag=a", ["a"]),
        ("x://all{?tag}", list[str], "x://all?tag=a,b%2Cc", ["a", "b,c"]),
        ("x://all{?tag}", list[str], 'x://all?tag=["a","b"]', ["a", "b"]),
        ("x://all{?tag}", list[str], "x://all?tag=", None),
        ("x://all{?tag}", list[int] | None, "x://all?tag=1&tag=2", [1, 2]),
        ("x://all{?tag}", str | list[str], "x://all?tag=a,b", "a,b"),
        ("x://all{?tag}", str | list[str], "x://all?tag=a&tag=b", ["a", "b"]),
        ("x://all{?tag}", str, "x://all?tag=a,b", "a,b"),
        ("x://all/{tag}", list[int], "x://all/1,2", [1, 2]),
        ("x://all{/tag*}", list[str], "x://all/a/b,c", ["a", "b,c"]),
    ],
)
def test_a_list_parameter_gets_every_value(server, template, hint, uri, value):
    def tags(tag=None):
        return {"tag": tag}

    tags.__annotations__ = {"tag": hint}
    server.register_resource(tags, template)
    assert json.loads(server.read_resource(uri).text) == {"tag": value}


@pytest.mark.parametrize(
    ("query", "reason"),
    [("one=a&one=b", "more than once"), ("many=a,..", "segment"), ('many=["\\u002e."]', "segment")],
)
def test_a_query_that_would_lose_a_value_or_leave_a_folder_is_refused(server, query, reason):
    @server.resource("x://all{?one,many}")
    def find(one: str = "", many: list[str] | None = None):
        return "read"

    with pytest.raises(McpError, match=reason):
        server.read_resource(f"x://all?{query}")
