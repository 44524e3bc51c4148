"""The same conversations with the same server in four languages. tests/transcripts/README.md has the format."""

import json
import re
import subprocess
import sys

import pytest

from support import PATIENCE, ROOT, Pipe, process
from support.native import compile_c, perl, staged

FOLDER = ROOT / "tests/transcripts"
SERVERS = {
    "rust": lambda _: [staged("bin/transcript-server")],
    "python": lambda _: [sys.executable, FOLDER / "servers/server.py"],
    "c": lambda scratch: [compile_c(scratch, FOLDER / "servers/server.c")],
    "perl": lambda _: perl(FOLDER / "servers/server.pl"),
}


@pytest.fixture(scope="module", params=SERVERS)
def command(request, tmp_path_factory):
    return SERVERS[request.param](tmp_path_factory.mktemp(request.param))


def steps(transcript):
    definitions = {}
    for line in ((FOLDER / "definitions").read_text("utf-8") + transcript.read_text("utf-8")).splitlines():
        mark, _, text = line.partition(" ")
        text = re.sub(r"\$[A-Z]+", lambda name: definitions[name[0]], text)
        if mark.startswith("$"):
            definitions[mark] = text.removeprefix("= ")
        elif mark not in ("", "#"):
            yield {">": "send", "<": "expect"}[mark], text


def filled(expected, actual, known):
    """`expected`, with each wildcard replaced by what it matches."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {name: filled(value, actual.get(name), known) for name, value in expected.items()}
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return [filled(*pair, known) for pair in zip(expected, actual, strict=True)]
    if isinstance(expected, str) and expected.startswith("?"):
        return known.setdefault(expected, actual)
    if isinstance(expected, str) and isinstance(actual, str):
        pattern = ".*".join(map(re.escape, expected.split("…")))
        return actual if re.fullmatch(pattern, actual, re.S) else expected
    return expected


def canonical(message):
    """As text, since in Python 1, 1.0 and True are equal."""
    return json.dumps(message, sort_keys=True, indent=1)


@pytest.mark.parametrize("transcript", sorted(FOLDER.glob("*.txt")), ids=lambda path: path.stem)
def test_transcript(command, transcript):
    known = {}
    with process(*command, stderr=subprocess.DEVNULL) as server:
        pipe = Pipe(server.stdin, server.stdout)
        for step, text in steps(transcript):
            if step == "send":
                pipe.send(re.sub(r'"(\?\w+)"', lambda name: json.dumps(known[name[1]]), text).encode())
            else:
                actual = pipe.receive()
                assert canonical(actual) == canonical(filled(json.loads(text), actual, known))
        pipe.close()
        assert pipe.receive() is None
        assert server.wait(PATIENCE) == 0
