"""The official suite against three uvicorn workers that have no `store` setting."""

import socket
import sys

from support import PATIENCE, ROOT, process, suite

WORKERS = 3


def test_both_runs_and_the_task_scenarios_pass(tmp_path, state_home):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--fd", listener.fileno(), "--workers", WORKERS, "--no-access-log"]
        command = [sys.executable, "-m", "uvicorn", *options, "--app-dir", ROOT / "python-tests/conformance"]
        with process(*command, "mounted:app", pass_fds=[listener.fileno()]) as host:
            try:
                started = (line for line in host.stderr if b"startup complete" in line)
                assert all(next(started) for _ in range(WORKERS))
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
                also = {"2026-07-28": suite.ALSO_EXPECTED["2026-07-28"] + suite.TASKS, "2025-11-25": None}
                for revision, scenarios in also.items():
                    suite.check_server(url, revision, tmp_path / revision, scenarios)
                assert len([*state_home.glob("ferrule/servers/*-replicas/*")]) == WORKERS
            finally:
                host.terminate()
                host.wait(PATIENCE)
