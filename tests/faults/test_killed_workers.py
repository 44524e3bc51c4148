"""Workers with no `store` setting are killed and restarted at random, under load. `make soak` kills 150.

No result that a client has seen is lost, no tool runs twice, and no session ends.
"""

import asyncio
import collections
import contextlib
import http.client
import itertools
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mcp
from mistreat import scaled

from support import PATIENCE, eventually, process, text_of
from support.fleet import plain_call
from support.tasks import Tasks

KILLS = scaled(5, 150)
WORKERS = 3
BROKEN_CONNECTION = (OSError, http.client.HTTPException)


class Load:
    """Clients that go on until they are told to stop, and what they have been told."""

    def __init__(self, url):
        self.url = url
        self.done = threading.Event()
        self.completed = collections.defaultdict(list)
        self.tasks = {}
        self.seen_to_end = {}
        self.errors = []
        self._serials = itertools.count()

    def label(self):
        return f"call-{next(self._serials)}"

    def call_officially(self, mode):
        async def confirm(context, params):
            return mcp.types.ElicitResult(action="accept", content={"value": True})

        async def use_one_client():
            options = {"elicitation_callback": confirm, "keep_open_on_network_error": True, "read_timeout_seconds": 3}
            async with mcp.Client(self.url, mode=mode, **options) as client:
                for tool in itertools.cycle(["plain", "pausing", "returning"]):
                    if self.done.is_set():
                        return
                    with self.noting_errors():
                        result = await client.call_tool(tool, {"label": (label := self.label())})
                        self.completed[mode, tool].append((label, result.content[0].text))

        while not self.done.is_set():
            with self.noting_errors():
                asyncio.run(use_one_client())

    @contextlib.contextmanager
    def noting_errors(self):
        try:
            yield
        except Exception as error:
            self.errors.append(repr(error))

    def start_tasks(self):
        client = Tasks(self.url)
        while not self.done.is_set():
            with contextlib.suppress(*BROKEN_CONNECTION):
                id = client.start("lasting", label=(label := self.label()))
                self.tasks[id] = label
                self.seen_to_end[id] = client.end(id)

    def confirm_twice(self):
        while not self.done.wait(0.01):
            with contextlib.suppress(*BROKEN_CONNECTION):
                arguments = {"label": self.label()}
                state = plain_call(self, "returning", arguments)["result"]["requestState"]
                for _ in range(2):
                    with contextlib.suppress(*BROKEN_CONNECTION):
                        if "result" in (reply := plain_call(self, "returning", arguments, requestState=state)):
                            self.completed["twice"].append((arguments["label"], text_of(reply)))

    def goes_on(self):
        """Waits until each kind of call has completed again."""
        kinds = [*itertools.product(["2026-07-28", "legacy"], ["plain", "pausing", "returning"]), "twice"]
        before, ended = {kind: len(self.completed[kind]) for kind in kinds}, len(self.seen_to_end)
        eventually(lambda: len(self.seen_to_end) > ended and all(len(self.completed[k]) > n for k, n in before.items()))


def test_no_acknowledged_result_is_lost_and_no_tool_runs_twice(tmp_path):
    chance, journal = random.Random(18), tmp_path / "journal"
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        command = [sys.executable, Path(__file__).with_name("worker.py"), listener.fileno(), journal]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)

        def start():
            return stack.enter_context(process(*command, pass_fds=[listener.fileno()], **streams))

        workers, load = [start() for _ in range(WORKERS)], Load(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
        with ThreadPoolExecutor(8) as pool:
            jobs = [pool.submit(load.call_officially, mode) for mode in ["2026-07-28", "legacy"] * 2]
            jobs += [pool.submit(job) for job in [load.start_tasks] * 3 + [load.confirm_twice]]
            try:
                load.goes_on()
                for _ in range(KILLS):
                    load.done.wait(chance.random() / 5)
                    victim = workers.pop(chance.randrange(WORKERS))
                    victim.kill()
                    workers.append(start())
                    load.goes_on()
            finally:
                load.done.set()
                for job in jobs:
                    job.result(PATIENCE)

        for worker in workers:
            worker.kill()
            worker.wait()
        start()
        tasks = {id: Tasks(load.url).get(id) for id in load.tasks}

    runs = collections.Counter(journal.read_text().split())
    assert set(runs.values()) == {1}
    assert all(label == text and label in runs for calls in load.completed.values() for label, text in calls)
    assert {id: tasks[id] for id in load.seen_to_end} == load.seen_to_end
    assert all(task["status"] == "failed" or text_of(task) == load.tasks[id] for id, task in tasks.items())
    assert not [error for error in load.errors if "session" in error.lower() or "not issued" in error]
