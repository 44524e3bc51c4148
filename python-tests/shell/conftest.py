import contextlib
import os
import shlex
from pathlib import Path

import pytest

from commands import BUILDS, ferrule
from ferrule import shell_server


@pytest.fixture(params=BUILDS)
def cli(request):
    return ferrule(request.param)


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
        self.bin, self.work, self._log = root / "bin", root / "work", root / "log"
        for folder in (self.bin, self.work, self.work / "src"):
            folder.mkdir()
        self._log.touch()
        for name in ["ls", "cat", "grep", "git", "printf", "rm", "xargs", "forbidden"]:
            self.add(self.bin / name, name)
        for folder in (self.work, self.work / "src"):
            self.add(folder / "ls", "local ls")
            (folder / "main.rs").write_text("fn main() {}\n")

    def add(self, path, label):
        record = f"echo {shlex.quote(label)} >> {shlex.quote(str(self._log))}"
        path.write_text(f"#!/bin/sh\n{record}\nprintf '<%s>' {shlex.quote(label)} \"$@\"\n")
        path.chmod(0o755)

    def started(self):
        """What has started since the last time of asking."""
        names = self._log.read_text().splitlines()
        self._log.write_text("")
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
