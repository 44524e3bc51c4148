"""Starting, stopping and exiting leave nothing behind."""

import gc
import os
import subprocess
import sys
import weakref

import pytest
from mistreat import needs_proc, scaled, until

from ferrule import Server
from support import PATIENCE, call, piped, post, script, text_of

# Exits while calls of every kind are running, starting and finishing.
EXITS_IN_MID_CALL = """
import asyncio, contextlib, os, random, sys, threading, time
from ferrule import Context, Server
from support import call, post

server, running = Server("leaving"), threading.Semaphore(0)

@server.tool
def sleeps() -> None:
    running.release()
    time.sleep(600)

@server.tool
def reports(ctx: Context) -> None:
    running.release()
    for step in range(10**9):
        ctx.report_progress(step)
        time.sleep(0)

@server.tool
async def waits() -> None:
    running.release()
    await asyncio.sleep(600)

@server.tool
def quick() -> None:
    running.release()

def keep_calling(tool):
    with contextlib.suppress(Exception):
        while True:
            post(http.url, call(tool)).body() if sys.argv[2] == "http" else server.handle(call(tool))

if sys.argv[2] == "http":
    http = server.start_http(port=0)
for tool in ["sleeps", "reports", "waits", "quick"]:
    threading.Thread(target=keep_calling, args=[tool], daemon=True).start()
    running.acquire()
time.sleep(random.Random(sys.argv[1]).random() / 100)
sys.exit(7)
"""


@pytest.mark.parametrize("seed", range(scaled(2, 100)))
@pytest.mark.parametrize("transport", ["http", "direct"])
def test_the_interpreter_exits_in_mid_call(tmp_path, transport, seed):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONFAULTHANDLER": "1"}
    command = [*script(tmp_path, EXITS_IN_MID_CALL), str(seed), transport]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    unexpected = [line for line in ended.stderr.splitlines() if not line.endswith("because the server is stopping")]
    assert (ended.returncode, unexpected) == (7, [])


def with_tools():
    server = Server("target")

    # Each refers to its server, as tools often do.
    @server.tool
    def plain() -> str:
        return server.name

    @server.tool
    async def awaited() -> str:
        return server.name

    return server


def serve_http(server):
    with server.start_http(port=0) as http:
        return [text_of(post(http.url, call(tool)).json()) for tool in ["plain", "awaited"]]


def serve_stdio(server):
    with piped(server) as pipe:
        return [text_of(pipe.ask(call(tool))) for tool in ["plain", "awaited"]]


def serve_directly(server):
    return [text_of(server.handle(call(tool))) for tool in ["plain", "awaited"]]


def threads_and_descriptors():
    return {(folder, name) for folder in ["task", "fd"] for name in os.listdir(f"/proc/self/{folder}")}


@needs_proc
@pytest.mark.parametrize("serve", [serve_http, serve_stdio])
def test_starting_and_stopping_200_times_leaks_no_thread_or_descriptor(serve):
    server, before = with_tools(), threads_and_descriptors()
    for _ in range(200):
        assert serve(server) == ["target"] * 2
    until(lambda: threads_and_descriptors() <= before)


@needs_proc
@pytest.mark.parametrize("serve", [serve_http, serve_stdio, serve_directly])
def test_a_dropped_server_is_collected(serve):
    server, before = with_tools(), threads_and_descriptors()
    assert serve(server) == ["target"] * 2
    reference = weakref.ref(server)
    del server
    until(lambda: gc.collect() >= 0 and reference() is None and threads_and_descriptors() <= before)
