"""A client's side of tasks, and a Redis and an nginx of the tests' own on loopback."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess

from support import EVERYTHING, ROOT, call, eventually, need, post, process, program, request

TASKS = "io.modelcontextprotocol/tasks"
WITH_TASKS = EVERYTHING | {"extensions": {TASKS: {}}}
ENDED = ("completed", "failed", "cancelled")


def accept(**content):
    return {"action": "accept", "content": content}


class Tasks:
    """A client that supports tasks."""

    def __init__(self, url, headers=None):
        self.url = url
        self.headers = headers or {}

    def call(self, tool, arguments=None, **rest):
        return post(self.url, call(tool, arguments, capabilities=WITH_TASKS, **rest), self.headers).json()

    def start(self, tool, **arguments):
        result = self.call(tool, arguments)["result"]
        assert result["resultType"] == "task"
        return result["taskId"]

    def send(self, operation, id, **params):
        message = request(f"tasks/{operation}", capabilities=WITH_TASKS, taskId=id, **params)
        return post(self.url, message, self.headers | {"mcp-name": id}).json()

    def get(self, id):
        return self.send("get", id)["result"]

    def until(self, id, test):
        return eventually(lambda: test(task := self.send("get", id).get("result", {})) and task)

    def end(self, id):
        return self.until(id, lambda task: task.get("status") in ENDED)

    def questions(self, id, count=1):
        return self.until(id, lambda task: len(task.get("inputRequests", ())) == count)["inputRequests"]

    def answer(self, id, **content):
        [key] = self.questions(id)
        assert "result" in self.send("update", id, inputResponses={key: accept(**content)})

    def listen(self, **notifications):
        """An open stream, and what the server agreed to send on it."""
        message = request("subscriptions/listen", capabilities=WITH_TASKS, notifications=notifications)
        stream = post(self.url, message, self.headers)
        return stream, stream.event()["params"]["notifications"]


@contextlib.contextmanager
def reserved_port():
    """A port that Linux gives to nobody else, and on which a server that sets SO_REUSEADDR can still listen."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Redis:
    """A redis-server that writes through to a folder, and can be killed and started again."""

    def __init__(self, folder, *options, password=None):
        self._reservation = contextlib.ExitStack()
        self.port = self._reservation.enter_context(reserved_port())
        self.url = f"redis://127.0.0.1:{self.port}"
        self._folder = folder / "redis"
        self._folder.mkdir()
        self._options = [*options, *(["--requirepass", password] if password else [])]
        self._environment = os.environ | ({"REDISCLI_AUTH": password} if password else {})
        self._child = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._reservation.close()

    def start(self):
        own = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self._folder, "--save", ""]
        command = [program("redis-server"), *own, "--appendonly", "yes", "--appendfsync", "no", *self._options]
        self._child = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
        eventually(lambda: self.ask("PING") == "PONG")

    def kill(self):
        self._child.kill()
        self._child.wait()

    def lose_data(self):
        shutil.rmtree(self._folder)
        self._folder.mkdir()

    @contextlib.contextmanager
    def down(self):
        self.kill()
        yield
        self.start()

    def frozen(self):
        return frozen(self._child)

    def ask(self, *command):
        words = [program("redis-cli"), "-h", "127.0.0.1", "-p", str(self.port), *command]
        return subprocess.run(words, capture_output=True, text=True, env=self._environment, check=False).stdout.strip()


@contextlib.contextmanager
def frozen(child):
    """A process that keeps its connections and says nothing, as a machine does that is cut off."""
    child.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        child.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def nginx(folder, urls):
    """Runs the configuration that the manual gives, before two replicas. Yields its URL."""
    blocks = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/replicas.md").read_text(), re.S)
    [site] = [block for block in blocks if "upstream replicas" in block]
    with reserved_port() as port:
        addresses = [f"127.0.0.1:{port}", *(url.split("/")[2] for url in urls)]
        for documented, actual in zip(["127.0.0.1:8000", "127.0.0.1:8001", "127.0.0.1:8002"], addresses, strict=True):
            assert site.count(documented) == 1
            site = site.replace(documented, actual)
        scratch = "".join(f"{use}_temp_path {folder};" for use in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        config = folder / "nginx.conf"
        main = f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        config.write_text(f"{main} http {{access_log off; {scratch} {site}}}")
        binary = need(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx")
        with process(binary, "-e", folder / "nginx.log", "-c", config):
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/mcp"
