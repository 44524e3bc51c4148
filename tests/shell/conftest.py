import contextlib
import os
import select
import shlex
import tempfile
from pathlib import Path

import pytest
from hosts import Home

from ferrule import shell_server
from support import PATIENCE
from support.commands import BUILDS, ferrule


@pytest.fixture(params=BUILDS)
def cli(request):
    return ferrule(request.param)


@pytest.fixture
def home(request):
    """Not under `tmp_path`, where no other user can look."""
    with tempfile.TemporaryDirectory() as root:
        yield Home(Path(root).resolve(), getattr(request, "param", "cli"))


class Lifeline:
    """A named pipe that a command's processes hold open, so that its end shows that all of them are gone."""

    HOLD = "exec 3>lifeline; echo >&3; "

    def __init__(self, folder):
        os.mkfifo(folder / "lifeline")
        self.fd = os.open(folder / "lifeline", os.O_RDONLY | os.O_NONBLOCK)

    def _read(self):
        assert select.select([self.fd], [], [], PATIENCE)[0], "the command's processes are still there"
        return os.read(self.fd, 1)

    def wait_until_held(self):
        assert self._read() == b"\n"

    def wait_until_dropped(self):
        while self._read():
            pass


@pytest.fixture
def make_lifeline(request):
    def make(folder):
        line = Lifeline(folder)
        request.addfinalizer(lambda: os.close(line.fd))
        return line

    return make


@pytest.fixture
def lifeline(make_lifeline, tmp_path):
    return make_lifeline(tmp_path)


@pytest.fixture
def shell(tmp_path):
    """Makes a server in a scratch folder, and gives a function that runs a command on it."""
    with contextlib.ExitStack() as servers:

        def make(**options):
            server = shell_server(**{"working_directory": tmp_path} | options)
            servers.callback(server.close)

            def run(command, **arguments):
                return server.call_tool("run", {"command": command, **arguments})

            run.server = server
            return run

        yield make


class StandIns:
    """Programs that only print their arguments and record that they started."""

    def __init__(self, root):
        self.bin, self.work, self.log = root / "bin", root / "work", root / "log"
        for folder in (self.bin, self.work, self.work / "src"):
            folder.mkdir()
        self.log.touch()
        for name in ["ls", "cat", "grep", "git", "printf", "rm", "xargs", "forbidden"]:
            self.add(self.bin / name, name)
        for folder in (self.work, self.work / "src"):
            self.add(folder / "ls", "local ls")
            (folder / "main.rs").write_text("fn main() {}\n")

    def add(self, path, label):
        record = f"echo {shlex.quote(label)} >> {shlex.quote(str(self.log))}"
        path.write_text(f"#!/bin/sh\n{record}\nprintf '<%s>' {shlex.quote(label)} \"$@\"\n")
        path.chmod(0o755)

    def started(self):
        """What has started since the last time of asking."""
        names = self.log.read_text().splitlines()
        self.log.write_text("")
        return names

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.work.rglob("*")}


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """No real program can be found by name while this is in use."""
    programs = StandIns(Path(os.path.realpath(tmp_path)))
    monkeypatch.setenv("PATH", str(programs.bin))
    monkeypatch.setenv("HOME", str(programs.work))
    return programs
