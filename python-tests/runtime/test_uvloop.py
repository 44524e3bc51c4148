"""Ferrule uses uvloop wherever that is installed, so it is kept out of the other tests' environment."""

import os
import signal
import subprocess
import sys

import pytest

from support import PATIENCE, Pipe, call, process, script, text_of

APP = """
import asyncio
from ferrule import Server

server = Server("app")

@server.tool
async def loop():
    return type(asyncio.get_running_loop()).__module__

server.run()
"""


@pytest.fixture(scope="module")
def with_uvloop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, "uvloop"], check=True)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


@pytest.mark.parametrize(
    "stop", [lambda child: child.stdin.close(), lambda child: child.send_signal(signal.SIGTERM)], ids=["eof", "signal"]
)
def test_run_serves_on_uvloop_and_stops_cleanly(with_uvloop, stop, tmp_path):
    with process(*script(tmp_path, APP), env=with_uvloop) as child:
        assert text_of(Pipe(child.stdin, child.stdout).ask(call("loop"))) == "uvloop"
        stop(child)
        assert child.wait(PATIENCE) == 0
        assert child.stderr.read() == b""
