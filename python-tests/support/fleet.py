"""Replicas of one server, each a process, around one store."""

import contextlib
import queue
import sys
import threading

from support import EVERYTHING, PATIENCE, PROGRAMS, call, eventually, post, process, text_of
from support.tasks import Tasks, accept

NAMESPACE = "ferrule:v1:the%20desk:"


class Replica(Tasks):
    def __init__(self, child):
        self.child = child
        self.said = []
        urls = queue.Queue()

        def read():
            for line in child.stderr:
                self.said.append(line.decode())
                if b"http://" in line:
                    urls.put(self.said[-1].split()[-1])

        threading.Thread(target=read, daemon=True).start()
        super().__init__(urls.get(timeout=PATIENCE))

    def kill(self):
        self.child.kill()
        self.child.wait()

    def says(self, text):
        return eventually(lambda: text in "".join(self.said))

    def is_connected(self):
        return "Unknown" in self.send("get", "0" * 32)["error"]["message"]


class Fleet(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.redis = None
        self.gate = folder / "gate"
        self._journal = folder / "journal"
        self._journal.touch()

    def start(self, *options, store=None, **rest):
        command = [
            sys.executable,
            PROGRAMS / "replica.py",
            "--port",
            0,
            "--journal",
            self._journal,
        ]
        if store := store or (self.redis and self.redis.url):
            command += ["--store", store]
        return Replica(self.enter_context(process(*command, *options, **rest)))

    def pair(self, *options):
        return self.start(*options), self.start(*options)

    def journal(self):
        return self._journal.read_text().splitlines()

    def notes(self, line):
        return eventually(lambda: line in self.journal())


def plain_call(replica, tool, arguments=None, **rest):
    return post(replica.url, call(tool, arguments, capabilities=EVERYTHING, **rest)).json()


def answering(paused, name):
    return {"requestState": paused["result"]["requestState"], "inputResponses": {"answer": accept(name=name)}}


def shares_state(first, second):
    state = plain_call(first, "remember")["result"]["requestState"]
    reply = plain_call(second, "remember", requestState=state)
    return "result" in reply and text_of(reply) == "remembered"
