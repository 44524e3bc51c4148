"""The target server in a process of its own, what it holds, and clients that behave badly."""

import contextlib
import json
import os
import resource
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import PATIENCE, call, encoded, headers_for, post, process, text_of
from support.auth import bearer

TARGET = Path(__file__).with_name("target.py")
MB = 10**6

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="memory and descriptors are read from /proc")


def scaled(quick, soak):
    """How much to do: `make soak` does more than `make test`."""
    return soak if os.environ.get("FERRULE_SOAK") else quick


def until(condition):
    """Waits for a state of another process, which sends no event."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the state never came"
        time.sleep(0.02)


class Target:
    def __init__(self, child):
        self.child = child
        self._folder = Path(f"/proc/{child.pid}")

    def memory(self, field="VmRSS"):
        return int((self._folder / "status").read_text().partition(f"{field}:")[2].split()[0]) * 1024

    def descriptors(self):
        return len(os.listdir(self._folder / "fd"))

    def come_to_rest(self):
        """Waits until no thread has had anything to do for a while."""

        def rests():
            threads = self._folder.glob("task/*/stat")
            running = any(stat.read_text().rpartition(")")[2].split()[0] == "R" for stat in threads)
            calm.append(None if running else (self._folder / "stat").read_text().split()[13:15])
            return not running and calm[-10:] == calm[-1:] * 10

        calm = []
        until(rests)

    @contextlib.contextmanager
    def growing_less_than(self, cap):
        before = self.memory()
        yield
        assert self.memory("VmHWM") - before < cap

    def use(self, tool, **arguments):
        return text_of(self.ask(call(tool, arguments)))

    def serves(self):
        return self.use("add", a=40, b=2) == "42"


class OverStdio(Target):
    """Nothing is read from it unless a test does so."""

    def send(self, message):
        self.child.stdin.write(encoded(message) + b"\n")
        self.child.stdin.flush()

    def receive(self):
        return json.loads(self.child.stdout.readline())

    def ask(self, message, like=None):
        self.send(message)
        return self.receive()


class OverHttp(Target):
    def __init__(self, child, sockets, headers):
        super().__init__(child)
        self.url = child.stderr.readline().decode().split()[-1]
        assert self.url.startswith("http"), child.stderr.read().decode()
        self.headers = headers
        self._sockets = sockets

    def ask(self, message, like=None):
        """Bytes get the headers of the message that they are `like`."""
        return post(self.url, message, headers_for(like or message) | self.headers).json()

    def connect(self):
        """A socket that takes in little that it has not been asked to read."""
        connection = self._sockets.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 14)
        connection.settimeout(PATIENCE)
        connection.connect(("127.0.0.1", urlsplit(self.url).port))
        return connection

    def begin(self, message, withheld=0, headers=None):
        """Sends a request, but for its last bytes, and reads nothing."""
        connection, request = self.connect(), http_bytes(message, headers or self.headers)
        connection.sendall(request[: len(request) - withheld])
        return connection


def http_bytes(message, headers=None):
    body = encoded(message)
    headers = headers_for(message) | (headers or {}) | {"host": "127.0.0.1", "content-length": len(body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /mcp HTTP/1.1\r\n{lines}\r\n".encode() + body


def read_through(connection, marker):
    data = bytearray()
    while marker not in data[-(1 << 17) :]:
        chunk = connection.recv(1 << 16)
        assert chunk, f"the connection ended after {data[-300:]}"
        data += chunk
    return data


@contextlib.contextmanager
def over_stdio(**settings):
    with process(sys.executable, TARGET, json.dumps(settings), stderr=subprocess.DEVNULL) as child:
        target = OverStdio(child)
        assert target.serves()
        yield target


@contextlib.contextmanager
def over_http(**settings):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with (
        contextlib.ExitStack() as sockets,
        process(sys.executable, TARGET, json.dumps(settings | {"port": 0})) as child,
    ):
        target = OverHttp(child, sockets, bearer("operator") if settings.get("auth") else {})
        # In one write, unlike `serves`, so that a short `body_timeout` cannot pass between head and body.
        with target.begin(call("add", {"a": 40, "b": 2})) as connection:
            read_through(connection, b'"text":"42"')
        yield target
