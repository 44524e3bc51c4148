"""The rows that measure CPU time a call, with one call at a time, as an agent makes them."""

import concurrent.futures
import contextlib
import functools
import json
import sys
import time
from collections.abc import Iterator

from clients import ADD, INITIALIZE, Question, listing, over_http, over_stdio, reading
from contenders import CLIENT_CORE, CORES, HAND_WRITTEN, HERE, PYTHON, Failed, peak_mebibytes, running
from rows import FIGURES, Sampler, rate, row
from work import WORKS
from work.tuning import Row

# CPU time settles much sooner than a rate, so it gets this share of a round.
COST_SHARE = 0.1
MANY_TEMPLATES, MANY_SESSIONS = 1000, 10_000

FIGURES |= {
    "nested-load": "a nested model in and out, 64 connections, calls/s",
    "one": "`add` on one connection, CPU µs",
    "switches": "the same, context switches",
    "under-def": "`add` under `def` middleware, CPU µs",
    "under-def-switches": "the same, context switches",
    "under-async": "`add` under `async def` middleware, CPU µs",
    "under-async-switches": "the same, context switches",
    "many-rows-memory": "100,000 rows in, peak memory, MiB",
    "large-memory": "four 10 MB calls at once, peak memory, MiB",
    "large-wait": "the longest `tools/list` meanwhile, ms",
    "start-50": "start with 50 tools that have models, ms",
    "start-500": "start with 500 tools that have models, ms",
    "direct": "`server.call_tool` of `add`, CPU µs",
    "direct-def": "the same with `def`, CPU µs",
    "direct-rows": "`server.call_tool` of 1,000 models out, CPU µs",
    "direct-floor": "`dump_json` and `json.loads` of those, CPU µs",
    "client-stdio": "the client's `add` on stdio, CPU µs",
    "client-http": "the client's `add` over HTTP, CPU µs",
    "template": "a read with 1 template, CPU µs",
    "templates": "a read among 1,000 templates, CPU µs",
    "session": "`initialize` on a new server, CPU µs",
    "sessions": "`initialize` after 10,000 others, CPU µs",
}


@functools.cache
def _question(name: str) -> Question:
    return Question("tools/call", {"name": "work", "arguments": WORKS[name].arguments()}, WORKS[name].is_right)


def _work(name: str, server: str) -> Iterator[Sampler]:
    def sample(seconds: int) -> dict[str, float]:
        figures = {name: client.cost(_question(name), seconds * COST_SHARE).microseconds}
        return figures | ({"many-rows-memory": peak_mebibytes(client.pid)} if name == "many-rows" else {})

    work = WORKS[name]
    settings = {"action": work.action, "definition": json.dumps(work.definition())}
    with over_http(server, work=name, **settings, **({"rows": 1} if work.hint == list[Row] else {})) as client:
        yield sample


for _name, _each in WORKS.items():
    _others = [*(HAND_WRITTEN if _each.schema else []), *([] if _each.action == "image" else ["floor"])]
    _others += ["perl-floor"] if _each.schema and _each.action in ("count", "mirror") else []
    _others += ["rust-floor"] if _each.action == "count" and _each.hint != list[Row] else []
    row(_name, *_others, "def", "mcp")(functools.partial(_work, _name))


@row("nested-load", "def", "mcp")
def _nested_load(server: str) -> Iterator[Sampler]:
    with over_http(server, work="nested") as client:
        yield lambda seconds: {"nested-load": rate(client, seconds, _question("nested"))}


@row("one", *HAND_WRITTEN, *PYTHON, "floor", "perl-floor", "mcp")
def _one(server: str) -> Iterator[Sampler]:
    with over_http(server) as client:
        yield lambda seconds: dict(zip(["one", "switches"], client.cost(ADD, 2 * seconds * COST_SHARE), strict=True))


@row("middleware", *PYTHON)
def _middleware(server: str) -> Iterator[Sampler]:
    def sample(seconds: int) -> dict[str, float]:
        under_def, under_async = (client.cost(ADD, seconds * COST_SHARE) for client in (plain, awaiting))
        names = ["under-def", "under-def-switches", "under-async", "under-async-switches"]
        return dict(zip(names, [*under_def, *under_async], strict=True))

    with over_http(server, middleware="def") as plain, over_http(server, middleware="async") as awaiting:
        yield sample


@row("large", "def", "mcp", rounds=0.4)
def _large(server: str) -> Iterator[Sampler]:
    def sample(_: int) -> dict[str, float]:
        with over_http(server, CORES, work="many-rows") as client, concurrent.futures.ThreadPoolExecutor() as threads:
            calls = [threads.submit(client.time, question) for _ in range(4)]
            waits = []
            while not waits or concurrent.futures.wait(calls, 0.005).not_done:
                waits.append(client.time(listing(3)))
            for call in calls:
                call.result()
            return {"large-memory": peak_mebibytes(client.pid), "large-wait": max(waits) * 1e3}

    question = _question("many-rows")
    yield sample


@row("start-models", "def", "floor", "models-floor", "mcp", rounds=0.6)
def _start_models(server: str) -> Iterator[Sampler]:
    def start(count: int) -> float:
        began = time.perf_counter()
        with over_stdio(server, models=count) as client:
            client.time(listing(count + 2))
            return (time.perf_counter() - began) * 1e3

    yield lambda _: {f"start-{count}": start(count) for count in (50, 500)}


@contextlib.contextmanager
def _caller(server: str, way: str, **settings: object) -> Iterator[Sampler]:
    def sample(seconds: int) -> dict[str, float]:
        assert process.stdin and process.stdout
        process.stdin.write(b"%f\n" % (2 * seconds * COST_SHARE))
        if not (line := process.stdout.readline()):
            raise Failed("the caller has ended")
        return json.loads(line)

    with running([sys.executable, HERE / "caller.py", server, way], CLIENT_CORE, **settings) as process:
        yield sample


@row("direct", *PYTHON, "mcp")
def _direct(server: str) -> Iterator[Sampler]:
    def sample(seconds: int) -> dict[str, float]:
        add, rows = of_add(seconds), of_rows(seconds)
        figures = {"direct": add["cpu"], "direct-rows": rows["cpu"], "direct-floor": rows["floor"]}
        return figures | ({"direct-def": add["plain"]} if "plain" in add else {})

    with _caller(server, "direct") as of_add, _caller(server, "direct", work="rows-out") as of_rows:
        yield sample


@row("client", *PYTHON, "mcp")
def _client(server: str) -> Iterator[Sampler]:
    with over_http("async") as far, _caller(server, far.url) as http, _caller(server, "stdio") as stdio:
        yield lambda seconds: {"client-http": http(seconds)["cpu"], "client-stdio": stdio(seconds)["cpu"]}


@row("templates", "def")
def _templates(server: str) -> Iterator[Sampler]:
    with over_http(server, templates=1) as one, over_http(server, templates=MANY_TEMPLATES) as many:
        yield lambda seconds: {
            "template": one.cost(reading("desk://queue1/7", "7"), seconds * COST_SHARE).microseconds,
            "templates": many.cost(reading(f"desk://queue{MANY_TEMPLATES}/7", "7"), seconds * COST_SHARE).microseconds,
        }


@row("sessions", "def")
def _sessions(server: str) -> Iterator[Sampler]:
    with over_http(server) as new, over_http(server) as used:
        used.cost(INITIALIZE, calls=MANY_SESSIONS)
        yield lambda _: {
            "session": new.cost(INITIALIZE, calls=300).microseconds,
            "sessions": used.cost(INITIALIZE, calls=300).microseconds,
        }
