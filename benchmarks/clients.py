"""Clients that cost little while the clock runs, and check every reply after it has stopped."""

import contextlib
import fcntl
import http.client
import itertools
import json
import os
import select
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from contenders import (
    CLIENT_CORE,
    CONTENDERS,
    CORES,
    HERE,
    PATIENCE,
    SERVER_CORE,
    Failed,
    context_switches,
    cpu_seconds,
    free_port,
    pinned,
    running,
    wait_for_port,
    wait_until_idle,
)

VERSION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
}
# Room for all the calls in flight, so that a write never waits for a server that waits for us to read.
PIPE_BYTES = 1 << 20


@dataclass
class Question:
    """A request, and the test of its result."""

    method: str
    params: dict[str, Any]
    is_right: Callable[[Any], bool]

    def __post_init__(self) -> None:
        self._is_modern = self.method != "initialize"
        params = self.params | ({"_meta": META} if self._is_modern else {})
        message = {"jsonrpc": "2.0", "method": self.method, "params": params}
        self._start = json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()[:-1]

    def encoded(self, id: int) -> bytes:
        return b'%s,"id":%d}\n' % (self._start, id)

    def headers(self) -> dict[str, str]:
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        if self._is_modern:
            headers |= {"mcp-protocol-version": VERSION, "mcp-method": self.method}
        if target := self.params.get("name") or self.params.get("uri"):
            headers["mcp-name"] = target
        return headers

    def check(self, replies: Sequence[bytes], ids: Sequence[int]) -> None:
        answered = []
        for reply in replies:
            message = json.loads(reply)
            if "result" not in message or not self.is_right(message["result"]):
                raise Failed(f"wrong reply to {self.method}: {reply[:300]!r}")
            answered.append(message["id"])
        if sorted(answered) != list(ids):
            raise Failed(f"the replies to {self.method} do not have the ids of the requests")


ADD = Question(
    "tools/call",
    {"name": "add", "arguments": {"a": 40, "b": 2}},
    lambda result: result.get("structuredContent") == {"result": 42},
)
RUN_TRUE = Question(
    "tools/call",
    {"name": "run", "arguments": {"command": "true"}},
    lambda result: result["structuredContent"]["exit_code"] == 0,
)


INITIALIZE = Question(
    "initialize",
    {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}},
    lambda result: result["protocolVersion"] == "2025-11-25",
)


def reading(uri: str, text: str) -> Question:
    return Question("resources/read", {"uri": uri}, lambda result: result["contents"][0]["text"] == text)


def listing(tools: int) -> Question:
    return Question("tools/list", {}, lambda result: len(result["tools"]) == tools)


def echo(size: int) -> Question:
    line = 'A line of ordinary text, with "quotes" and an end that JSON has to escape.\n'
    text = (line * (size // len(line) + 1))[:size]
    arguments = {"name": "echo", "arguments": {"text": text}}
    return Question("tools/call", arguments, lambda result: result["content"][0]["text"] == text)


class Stdio:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.pid = process.pid
        self._to_server, self._from_server = process.stdin.fileno(), process.stdout.fileno()
        self._ids = itertools.count(1)
        self._poll = select.poll()
        self._poll.register(self._from_server, select.POLLIN)
        for pipe in (self._to_server, self._from_server):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def time(self, question: Question) -> float:
        """The seconds from a request's first byte to its reply's last."""
        id = next(self._ids)
        request = question.encoded(id)
        start = time.perf_counter()
        os.write(self._to_server, request)
        chunks = [self._read()]
        while not chunks[-1].endswith(b"\n"):
            chunks.append(self._read())
        elapsed = time.perf_counter() - start
        question.check([b"".join(chunks)], [id])
        return elapsed

    def rate(self, question: Question, in_flight: int, seconds: float) -> float:
        """Calls a second, when each reply makes room for another request."""
        ids: list[int] = []
        chunks, answered, start = [], 0, time.perf_counter()
        while (sending := time.perf_counter() - start < seconds) or answered < len(ids):
            if sending and (fresh := list(itertools.islice(self._ids, in_flight - len(ids) + answered))):
                os.write(self._to_server, b"".join(map(question.encoded, fresh)))
                ids += fresh
            chunks.append(self._read())
            answered += chunks[-1].count(b"\n")
        elapsed = time.perf_counter() - start
        question.check(b"".join(chunks).splitlines(), ids)
        return answered / elapsed

    def _read(self) -> bytes:
        if self._poll.poll(PATIENCE * 1000) and (chunk := os.read(self._from_server, 1 << 16)):
            return chunk
        raise Failed("no reply on stdio")


class Cost(NamedTuple):
    """What a server spends on one call."""

    microseconds: float
    switches: float


@dataclass
class Http:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/mcp"

    def cost(self, question: Question, seconds: float = 0, calls: int = 1) -> Cost:
        """Makes one call after another on one connection, for at least so long and at least so often."""
        request, headers, replies, made = question.encoded(1), question.headers(), set(), 0
        with self._connect() as connection:
            switches, cpu = context_switches(self.pid), cpu_seconds(self.pid)
            deadline = time.monotonic() + seconds
            while made < calls or time.monotonic() < deadline:
                connection.request("POST", "/mcp", request, headers)
                replies.add(connection.getresponse().read())
                made += 1
        wait_until_idle(self.pid)
        cpu, switches = cpu_seconds(self.pid) - cpu, context_switches(self.pid) - switches
        for reply in replies:
            question.check([reply], [1])
        return Cost(cpu / made * 1e6, switches / made)

    def time(self, question: Question) -> float:
        """The seconds from a request's first byte to its reply's last."""
        return self._exchange(question)[0]

    def load(self, question: Question, seconds: int) -> tuple[int, float]:
        """Runs wrk with 64 connections. Returns the number of calls and the seconds that they took."""
        _, right_reply = self._exchange(question)
        headers = [f"--header={name}: {value}" for name, value in question.headers().items()]
        options = ["-t1", "-c64", f"-d{seconds}", f"--timeout={PATIENCE}", f"--script={HERE / 'verify.lua'}", *headers]
        command = ["wrk", *options, self.url, "--"]
        with pinned(CLIENT_CORE):
            output = subprocess.check_output([*command, question.encoded(1), right_reply], timeout=seconds + PATIENCE)
        calls, microseconds, failed = map(int, output.splitlines()[-1].split())
        if failed or not calls:
            raise Failed(f"{failed} of {calls} calls failed or had a wrong reply")
        return calls, microseconds / 1e6

    def _exchange(self, question: Question) -> tuple[float, bytes]:
        request, headers = question.encoded(1), question.headers()
        with self._connect() as connection:
            start = time.perf_counter()
            connection.request("POST", "/mcp", request, headers)
            reply = connection.getresponse().read()
            elapsed = time.perf_counter() - start
        question.check([reply], [1])
        return elapsed, reply

    @contextlib.contextmanager
    def _connect(self) -> Iterator[http.client.HTTPConnection]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        with pinned(CLIENT_CORE), contextlib.closing(connection):
            connection.connect()
            yield connection


@contextlib.contextmanager
def over_stdio(server: str, *flags: str, **settings: object) -> Iterator[Stdio]:
    with running([*CONTENDERS[server].command, *flags], CORES, **settings) as process:
        yield Stdio(process)


@contextlib.contextmanager
def over_http(server: str, cores: Sequence[int] = SERVER_CORE, **settings: object) -> Iterator[Http]:
    port = free_port()
    with running(CONTENDERS[server].command, cores, port=port, **settings) as process:
        wait_for_port(process, port)
        yield Http(process.pid, port)
