"""Plays the outputs in corpus/ and held_out/ through the `run` tool, and says which of their lines must survive.

The filters were written with corpus/ at hand. held_out/ was captured afterwards, and no filter may be tuned to it.
Each file is one real run, with paths and addresses replaced by neutral ones.
"""

import json
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from ferrule import shell_server

# Written apart from the compressor's own patterns, and wider than they are.
_MATTERS = re.compile(
    r"(?i)error|fail|fatal|panic|conflict|reject|cannot|no such|undefined|assert|expected|received|warning"
    r"|^E |✕|\d+ passed|test result|successfully|^added \d+|finished|left:|right:"
)
_ROUTINE = re.compile(
    r"\.\.\. ok$| PASSED |^ *ok \d|^ *-+ PASS: |^= RUN |Failures: 0, Errors: 0, Skipped: 0, Time elapsed"
    r"|^ +\d+: +<?(std|core|__rustc)|^ +at /rustc/|^\[ERROR\] *($|To see the full|Re-run Maven|For more info|\[Help)"
)
_LISTINGS = ("grep ", "find ", "ls ", "npm ls", "git log")


def plain(text):
    """The text without colour, padding or ruled lines."""
    return re.sub(r"([ =_!-])\1+", r"\1", re.sub(r"\x1b\[[\d;]*m", "", text))


def ungrouped(text):
    """The text, and then each line that stands under a heading as it was before it was grouped."""
    groups = re.findall(r"^(\S.*)\n((?: .*\n)+)", text, re.M)
    return text + "".join(f"{heading}{item[1:]}\n" for heading, items in groups for item in items.splitlines())


@dataclass
class Run:
    name: str
    command: str
    exit_code: int
    stdout: str
    stderr: str = ""

    @property
    def program(self):
        return Path(next(word for word in self.command.split() if "=" not in word)).name

    def lines_that_matter(self):
        """Errors, warnings, failing tests and summaries. A listing's own lines are data, whatever they say."""
        text = self.stderr if self.command.startswith(_LISTINGS) else self.stdout + self.stderr
        return [line for line in plain(text).splitlines() if _MATTERS.search(line) and not _ROUTINE.search(line)]

    def replay(self, **options):
        """The tool's result for the command, with a stand-in that prints what the real program printed."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "out").write_bytes(self.stdout.encode())
            (folder / "err").write_bytes(self.stderr.encode())
            (folder / self.program).write_text(f"#!/bin/sh\n/bin/cat out; /bin/cat err >&2; exit {self.exit_code}\n")
            (folder / self.program).chmod(0o755)
            with mock.patch.dict(os.environ, PATH=f"{scratch}:/usr/bin:/bin"):
                server = shell_server(allow_all=True, working_directory=folder, **options)
            try:
                return server.call_tool("run", {"command": self.command})
            finally:
                server.close()


def corpus(folder="corpus"):
    for path in sorted(Path(__file__).with_name(folder).glob("*.json")):
        run = json.loads(path.read_bytes())
        yield Run(path.stem, run["command"], run["exit_code"], "".join(run["stdout"]), "".join(run["stderr"]))
