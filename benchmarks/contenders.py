"""The servers that are measured, and how one is started.

Each but the runners offers `add(a, b)` with a structured result and `echo(text)`, and reads its environment:

    BENCH_TOOLS  the number of tools; those beyond two are copies of `add`
    BENCH_PORT   serve HTTP on this port, instead of stdio
    BENCH_BUSY   run a CPU-bound thread (Ferrule in Python)
    BENCH_MOUNT  serve inside a FastAPI application under uvicorn (Ferrule in Python)
    BENCH_STORE  use this Redis (Ferrule in Python)
    BENCH_AUTH   the setting `auth` as JSON, with a login (Ferrule in Python and Rust)

These add to what a server offers:

    BENCH_WORK                      the tool of this name in work/ (Python)
    BENCH_DEFINITION, BENCH_ACTION  the same tool's JSON, and what it does (C, Perl and Rust)
    BENCH_ROWS                      that tool's argument is a list of `Row` (Rust)
    BENCH_MODELS                    so many tools that have models and docstrings (Python)
    BENCH_TEMPLATES                 so many resource templates (Ferrule in Python)
    BENCH_MIDDLEWARE                `def` or `async` middleware that only passes each call on (Ferrule in Python)
"""

import contextlib
import ctypes
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PATIENCE = 60  # Seconds that anything may take.

CORES = sorted(os.sched_getaffinity(0))[:2]
SERVER_CORE, CLIENT_CORE = CORES[:1], CORES[-1:]

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Contender:
    label: str
    command: Command


CONTENDERS = {
    "rust": Contender("Ferrule, Rust", [ROOT / "target/release/ferrule-bench"]),
    "c": Contender("Ferrule, C", [ROOT / "target/bench/ferrule-c"]),
    "perl": Contender("Ferrule, Perl", ["perl", f"-I{ROOT}/bindings-c/perl/lib", HERE / "servers/server.pl"]),
    "def": Contender("Ferrule, def", [sys.executable, HERE / "servers/server.py", "def"]),
    "async": Contender("Ferrule, async def", [sys.executable, HERE / "servers/server.py", "async"]),
    "free-threaded": Contender("Ferrule, def, 3.14t", [ROOT / "target/bench/free-threaded/bin/python"]),
    "cli": Contender("Ferrule, the command", [ROOT / "target/release/ferrule", "shell", "--allow", "ls"]),
    "shell": Contender("Ferrule, shell_server", [sys.executable, HERE / "servers/shell.py"]),
    "asyncio": Contender("asyncio, no MCP", [sys.executable, HERE / "peers/asyncio_shell.py"]),
    "floor": Contender("the floor", [sys.executable, HERE / "peers/floor.py"]),
    "models-floor": Contender("the models alone", [sys.executable, HERE / "peers/floor.py", "--only-models"]),
    "perl-floor": Contender("Perl's floor", ["perl", HERE / "peers/floor.pl"]),
    "rust-floor": Contender("Rust's floor", [ROOT / "target/bench/rust/release/floor"]),
    "relay": Contender("a bare relay", [ROOT / "target/bench/rust/release/relay"]),
    "hyper-relay": Contender("a relay on hyper", [ROOT / "target/bench/rust/release/hyper-relay"]),
    "mcp": Contender("mcp", [sys.executable, HERE / "peers/python_server.py", "mcp"]),
    "fastmcp": Contender("fastmcp", [sys.executable, HERE / "peers/python_server.py", "fastmcp"]),
    "fastapi-mcp": Contender("fastapi-mcp", [ROOT / "target/bench/fastapi-mcp/bin/python"]),
    "node": Contender("TypeScript SDK", ["node", HERE / "peers/node/server.js"]),
    "mcp-proxy": Contender("mcp-proxy", [ROOT / "target/bench/mcp-proxy/bin/mcp-proxy"]),
    "supergateway": Contender("supergateway", ["node", HERE / "peers/supergateway/start.js"]),
    "rmcp": Contender("rmcp", [ROOT / "target/bench/rust/release/rmcp"]),
    "hyper": Contender("hyper, fixed reply", [ROOT / "target/bench/rust/release/hyper"]),
}
PYTHON = ["def", "async"]
FERRULE = ["rust", "c", *PYTHON]
HAND_WRITTEN = ["rust", "c", "perl"]
PEERS = ["mcp", "fastmcp", "node", "rmcp"]


class Failed(Exception):
    """A server gave a wrong reply or none, so there is no figure."""


@contextlib.contextmanager
def pinned(cores: Sequence[int]) -> Iterator[None]:
    """Confines this process, and for good those that it starts meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextlib.contextmanager
def running(command: Command, cores: Sequence[int], **settings: object) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a server. What it wrote to standard error is shown only if it fails."""
    variables = {f"BENCH_{name.upper()}": str(value) for name, value in {"tools": 2, **settings}.items()}
    variables |= {"PYTHONPATH": str(HERE), "FERRULE_LIB": str(ROOT / "target/release/libferrule.so")}
    with tempfile.TemporaryFile() as log:
        with pinned(cores):
            process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | variables,
            )
        with process:
            try:
                yield process
            except (Failed, OSError):
                log.seek(0)
                sys.stderr.buffer.write(log.read()[-2000:])
                raise
            finally:
                process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for_port(process: "subprocess.Popen[bytes]", port: int) -> None:
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise Failed(f"{process.args!r} did not start listening")


@contextlib.contextmanager
def redis() -> Iterator[str]:
    """Runs a Redis that keeps nothing on disk, and yields its URL."""
    port = free_port()
    with running(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], CLIENT_CORE) as process:
        wait_for_port(process, port)
        yield f"redis://127.0.0.1:{port}"


def cpu_seconds(pid: int) -> float:
    """User and system time, of all threads."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise Failed("the server has ended")
    return time.clock_gettime(clock.value)


def wait_until_idle(pid: int) -> None:
    """A server may still be freeing what a call used after it has replied."""
    before = -1.0
    while (now := cpu_seconds(pid)) > before + 0.0005:
        before = now
        time.sleep(0.005)


def context_switches(pid: int) -> int:
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(map(int, re.findall(r"voluntary_ctxt_switches:\s*(\d+)", statuses)))


def peak_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
