"""Servers made of other servers."""

import asyncio
import gc
import random
import weakref

import pytest

from ferrule import Auth, Context, Principal, Server
from support import call, piped, post, request, text_of


def offering(name, *tools, **options):
    server = Server(name, **options)
    for tool in tools:
        offer(server, tool)
    return server


def offer(server, tool):
    answer = f"{tool} of {server.name}"
    server.register_tool(lambda: answer, name=tool)


def names(server):
    return [tool["name"] for tool in server.list_tools()]


@pytest.mark.parametrize(("prefix", "name"), [("", "x"), ("p", "p_x"), ("p_", "p_x"), ("p.", "p.x")])
def test_the_prefix_names_tools_and_prompts(prefix, name):
    whole, part = Server("whole"), offering("part", "x")
    part.register_prompt(lambda: "Hello", name="x")
    part.register_resource(lambda id: f"Ticket {id}", "ticket://{id}")
    part.register_method(lambda: {"up": True}, "part/status")
    whole.include(part, prefix=prefix)
    assert whole.find_tool(name) == part.find_tool("x") | {"name": name}
    assert [whole.call_tool(name).text, whole.get_prompt(name).text] == ["x of part", "Hello"]
    assert whole.read_resource("ticket://7").text == "Ticket 7"
    assert whole.handle(request("part/status"))["result"]["up"] is True
    whole.close()


def test_a_clash_changes_nothing_anywhere():
    whole, part = offering("whole", "b", "p_c"), offering("part", "a", "b")
    with pytest.raises(ValueError, match='"b"'):
        whole.include(part)
    whole.include(part, "p")
    with pytest.raises(ValueError, match='"p_c"'):
        offer(part, "c")
    assert (names(whole), names(part)) == (["b", "p_c", "p_a", "p_b"], ["a", "b"])


def test_circles_bad_prefixes_and_late_inclusions_are_refused():
    top, middle, bottom = Server("top"), offering("middle", "x"), Server("bottom")
    top.include(middle)
    middle.include(bottom)
    for outer, inner in [(top, top), (bottom, top)]:
        with pytest.raises(ValueError, match="would include itself"):
            outer.include(inner)
    with pytest.raises(ValueError, match="letters, digits"):
        top.include(Server("other"), "/api")
    with top.start_http(port=0), pytest.raises(RuntimeError, match="before serving"):
        top.include(Server("other"))


def test_random_changes_keep_every_list_in_step():
    chance = random.Random(6)
    servers = {name: Server(name) for name in "abcd"}
    includes = {"a": "bc", "b": "d", "c": "d", "d": ""}
    own = {name: set() for name in servers}

    def expected(name):
        return own[name] | {f"{part}_{tool}" for part in includes[name] for tool in expected(part)}

    for name, parts in includes.items():
        for part in parts:
            servers[name].include(servers[part], part)
    for _ in range(400):
        name, tool = chance.choice("abcd"), chance.choice(["x", "y", "d_x", "b_x", "b_d_x", "c_d_y"])
        if tool in own[name]:
            assert servers[name].remove_tool(tool)
            own[name].remove(tool)
        else:
            try:
                offer(servers[name], tool)
                own[name].add(tool)
            except ValueError:
                pass
        assert {name: set(names(server)) for name, server in servers.items()} == {n: expected(n) for n in servers}


def test_an_includer_can_hide_a_tool_and_reuse_its_name():
    whole, part = Server("whole"), offering("part", "x")
    whole.include(part)
    assert whole.remove_tool("x")
    assert names(part) == ["x"]
    offer(whole, "x")
    assert part.remove_tool("x")
    assert whole.call_tool("x").text == "x of whole"
    whole.close()


def test_clients_hear_of_changes_two_levels_down():
    top, middle, bottom = Server("top"), Server("middle"), Server("bottom")
    bottom.register_resource(lambda: "", "notes://today")
    top.include(middle, "m")
    middle.include(bottom, "b")
    with piped(top) as pipe:
        wanted = {"toolsListChanged": True, "resourceSubscriptions": ["notes://today"]}
        pipe.ask(request("subscriptions/listen", notifications=wanted))

        @bottom.tool
        async def late():
            return "here"

        assert pipe.receive()["method"] == "notifications/tools/list_changed"
        assert text_of(pipe.ask(call("m_b_late"))) == "here"
        bottom.notify_resource_updated("notes://today")
        assert pipe.receive()["params"]["uri"] == "notes://today"


def test_each_server_completes_its_own_prompts():
    whole, part, silent = Server("whole"), Server("part"), Server("silent")
    for server in (whole, part, silent):
        server.register_prompt(lambda word: word, name="say")
    whole.include(part, "part")
    whole.include(silent, "silent")
    part.register_completion(lambda: ["replaced"])
    part.register_completion(lambda ref: [f"part's {ref['name']}"])
    whole.register_completion(lambda ref: [f"whole's {ref['name']}"])

    def values(name):
        ref, argument = {"type": "ref/prompt", "name": name}, {"name": "word", "value": ""}
        return whole.handle(request("completion/complete", ref=ref, argument=argument))["result"]["completion"][
            "values"
        ]

    assert [values("say"), values("part_say"), values("silent_say")] == [["whole's say"], ["part's say"], []]
    whole.close()


def living(name, events):
    async def lifespan(_):
        events.append(f"{name} up")
        yield name, asyncio.get_running_loop()
        events.append(f"{name} down")

    return Server(name, lifespan=lifespan)


def test_lifespans_nest_on_one_loop_and_middleware_sees_its_own_server():
    events, seen = [], []
    top, middle, bottom = (living(name, events) for name in ("top", "middle", "bottom"))
    top.include(middle, "m")
    middle.include(bottom, "b")

    async def note(call, next):
        owner, loop = call.context.lifespan_context
        seen.append((owner, call.name, loop is asyncio.get_running_loop()))
        return await next(call)

    for server in (top, middle, bottom):
        server.middleware(note)

    @bottom.tool
    def whose(ctx: Context):
        return ctx.lifespan_context[0]

    assert [top.call_tool("m_b_whose").text, bottom.call_tool("whose").text] == ["bottom", "bottom"]
    assert seen == [("top", "m_b_whose", True), ("middle", "b_whose", True), *[("bottom", "whose", True)] * 2]
    bottom.close()
    top.close()
    assert events == ["top up", "middle up", "bottom up", "bottom down", "middle down", "top down"]


def test_a_lifespan_can_include_and_a_failing_part_stops_the_start():
    def broken(_):
        raise KeyError("no database")

    def lifespan(server):
        server.include(Server("part", lifespan=broken))
        yield

    with pytest.raises(KeyError, match="no database"):
        Server("whole", lifespan=lifespan).start_http(port=0)


def test_scopes_hold_and_a_protected_server_cannot_lose_its_protection():
    tokens = {"the-readers-long-token": Principal("ann"), "the-writers-long-token": Principal("bob", ["write"])}
    whole, part = Server("whole", auth=Auth(tokens=tokens)), Server("part")
    part.register_tool(lambda: "written", name="write", scopes=["write"])
    whole.include(part, "p")
    with whole.start_http(port=0) as http:
        statuses = [post(http.url, call("p_write"), {"authorization": f"Bearer {token}"}).status for token in tokens]
    assert statuses == [403, 200]
    with pytest.raises(ValueError, match="auth"):
        Server("open").include(whole)


def test_an_includer_keeps_its_parts_alive_and_not_the_reverse():
    whole, part = Server("whole"), offering("part", "x")
    whole.include(offering("unnamed", "y"))
    whole.include(part)
    gc.collect()
    assert whole.call_tool("y").text == "y of unnamed"
    whole.close()
    gone = weakref.ref(whole)
    del whole
    gc.collect()
    assert gone() is None
    offer(part, "y")
