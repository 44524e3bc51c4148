"""Running commands: status, output, time and clean-up."""

import asyncio
import os
import random
import re
import signal
import sys
from pathlib import Path

import pytest

from ferrule import McpError
from support import PATIENCE, Pipe, call, eventually, need, notification, process, request, text_of

OMITTED = re.compile(r"\n?\[\.\.\. (\d+) bytes omitted \.\.\.\]\n")


@pytest.fixture(params=[False, True], ids=["sandbox", "no sandbox"])
def run(shell, request):
    return shell(allow_all=True, no_sandbox=request.param, read=[sys.prefix, sys.base_prefix])


@pytest.fixture(params=[[], ["--no-sandbox"]], ids=["sandbox", "no sandbox"])
def served(cli, tmp_path, request):
    with process(cli, "shell", "--allow-all", "--cwd", tmp_path, *request.param) as child:
        yield child, Pipe(child.stdin, child.stdout)


def test_the_result_has_the_status_and_both_streams(run):
    result = run("echo out; printf err >&2; exit 3")
    assert result.is_error and result.text == "Exit code 3\n[stdout]\nout\n[stderr]\nerr\n"
    expected = {"exit_code": 3, "timed_out": False, "truncated": False, "stdout": "out\n", "stderr": "err"}
    assert result.structured_content == expected
    assert (run("true").is_error, run("true").text) == (False, "Exit code 0\n")


def test_a_signal_is_named(run):
    result = run("kill -9 $$")
    assert result.is_error and result.text == "Exit code 137: killed by SIGKILL\n"


def test_a_command_that_exits_with_124_did_not_time_out(run):
    assert run("exit 124").structured_content["timed_out"] is False


def test_a_timeout_ends_the_whole_group_and_keeps_the_output(run, lifeline):
    result = run(lifeline.HOLD + "echo before; sleep 99 | cat", timeout=1)
    assert result.is_error and result.text == "Exit code 124: timed out after 1 s and was killed\n[stdout]\nbefore\n"
    assert result.structured_content["timed_out"] is True
    lifeline.wait_until_dropped()


def test_sigterm_comes_first_and_sigkill_follows(run, lifeline):
    def output_if_trapped_in_time():
        command = "trap 'echo tidied' TERM; (trap '' TERM; echo trapped; sleep 99) & wait"
        output = run(lifeline.HOLD + command, timeout=0.5).structured_content["stdout"]
        return output.startswith("trapped") and output

    assert eventually(output_if_trapped_in_time) == "trapped\ntidied\n"
    lifeline.wait_until_dropped()


def test_a_call_cannot_outlast_the_maximum(shell):
    assert "timed out after 0.2 s" in shell(allow_all=True, max_timeout=0.2)("sleep 99", timeout=1e300).text


def test_a_background_job_neither_delays_the_result_nor_survives(run, lifeline):
    result = run(lifeline.HOLD + "sleep 99 & echo hi; exit 7")
    assert result.text == "Exit code 7\nIts background jobs were stopped.\n[stdout]\nhi\n"
    lifeline.wait_until_dropped()


def test_a_process_that_left_the_group_does_not_delay_the_result(run, lifeline, tmp_path):
    os.mkfifo(tmp_path / "go")
    start = "import subprocess; subprocess.Popen(['cat', 'go'], start_new_session=True, pass_fds=[3])"
    assert run(f'{lifeline.HOLD}{sys.executable} -c "{start}"').text == "Exit code 0\n"
    (tmp_path / "go").write_text("")
    lifeline.wait_until_dropped()


def test_commands_start_with_no_signal_blocked_or_terminal(run):
    show = "import os, signal; print(signal.pthread_sigmask(0, []), os.getsid(0) == os.getpgrp())"
    assert run(f"exec {sys.executable} -c '{show}'").structured_content["stdout"] == "set() True\n"
    assert run("yes | head -n 1").text == "Exit code 0\n[stdout]\ny\n"


def test_the_environment_is_small(shell, monkeypatch):
    for name in ("API_KEY", "FERRULE_TOKEN", "WANTED"):
        monkeypatch.setenv(name, "secret")
    printed = shell(allow_all=True, pass_env=["WANTED", "UNSET"])("env").structured_content["stdout"].splitlines()
    assert [line for line in printed if "secret" in line] == ["WANTED=secret"]
    assert f"HOME={os.environ['HOME']}" in printed


def test_the_working_directory_may_be_relative_or_under_home(shell, tmp_path, monkeypatch):
    (tmp_path / "my src").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    run = shell(allow_all=True)
    for given in ["my src", "~/my src/", str(tmp_path / "my src")]:
        assert run("pwd", working_directory=given).structured_content["stdout"] == f"{tmp_path.resolve()}/my src\n"
    assert run("pwd", working_directory="").structured_content["stdout"] == f"{tmp_path.resolve()}\n"


@pytest.mark.parametrize(
    ("command", "arguments", "reason"),
    [
        ("ls", {"working_directory": "missing"}, "No such file or directory"),
        ("ls", {"working_directory": "work/main.rs"}, "is not a directory"),
        ("ls", {"timeout": 0}, "more than 0"),
        ("ls", {"cwd": "work"}, "working_directory"),
        (" ", {}, "is empty"),
        ("ls\0", {}, "NUL"),
        pytest.param("ls " + "a" * 65536, {}, "longer than 65536 bytes", id="long"),
    ],
)
def test_bad_arguments_run_nothing(stand_ins, run, command, arguments, reason):
    result = run(command, **arguments)
    assert result.is_error and reason in result.text
    assert stand_ins.started() == []


def test_bytes_that_are_not_utf8_lose_no_line(run):
    assert run(r"printf 'a\ncaf\351\n\377\nz\n'").structured_content["stdout"] == "a\ncaf\ufffd\n\ufffd\nz\n"


def test_long_output_keeps_its_ends_and_links_to_the_rest(run):
    whole = "".join(f"{number}\n" for number in range(1, 100_001))
    result = run("seq 100000; echo oh >&2")
    data = result.structured_content
    head, dropped, tail = OMITTED.split(data["stdout"])
    assert data["truncated"] and data["stderr"] == "oh\n" and 65000 < len(data["stdout"]) <= 65536 - 3
    assert whole.startswith(head + "\n") and whole.endswith("\n" + tail)
    assert len(head) + 1 + int(dropped) + len(tail) == len(whole)

    (uri,) = data["full_output"]
    assert result.content[1].uri == uri and uri in result.text
    assert run.server.read_resource(uri).text == whole
    assert run.server.read_resource(f"{uri}?start=50000&lines=2").text == "50000\n50001\n"


def test_any_output_fits_the_limit_and_is_cut_between_characters(shell, tmp_path):
    chance, run = random.Random(0), shell(allow_all=True, max_output_bytes=1024)
    for _ in range(80):
        alphabet = chance.sample([b"a", b"\n", "é".encode(), "🦀".encode(), b"\xff", b"error: no\n"], 2)
        streams = {name: b"".join(chance.choices(alphabet, k=chance.choice([0, 9, 300, 2000]))) for name in "ab"}
        for name, content in streams.items():
            (tmp_path / name).write_bytes(content)
        data = run("cat a; cat b >&2", compress=chance.random() < 0.5).structured_content
        shown, whole = data["stdout"] + data["stderr"], b"".join(streams.values()).decode(errors="replace")
        assert len(shown.encode()) <= 1024
        assert data["truncated"] == (len(whole.encode()) > 1024) == (shown != whole)
        assert "\ufffd" not in shown or b"\xff" in alphabet


def test_only_recent_output_is_kept(run):
    uris = [run("head -c 4000000 /dev/zero | tr '\\0' x").structured_content["full_output"][0] for _ in range(9)]
    assert len(run.server.read_resource(uris[1]).text) == 4_000_000
    with pytest.raises(McpError):
        run.server.read_resource(uris[0])


def test_600_megabytes_on_one_line_take_no_memory(served):
    child, pipe = served
    status = Path(f"/proc/{child.pid}/status")
    need(status.exists(), "/proc")

    def peak_kib():
        return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1])

    pipe.ask(call("run", {"command": "true"}))
    before = peak_kib()
    reply = pipe.ask(call("run", {"command": "printf start; head -c 600000000 /dev/zero; printf end"}))
    head, dropped, tail = OMITTED.split(reply["result"]["structuredContent"]["stdout"])
    assert head.startswith("start") and tail.endswith("end")
    assert len(head) + int(dropped) + len(tail) == 600_000_008
    assert peak_kib() - before < 40 << 10


def test_calls_run_at_the_same_time(run):
    async def both():
        calls = [run.server.call_tool("run", {"command": command}) for command in ("cat meet", "echo hello > meet")]
        return await asyncio.gather(*calls)

    run("mkfifo meet")
    assert asyncio.run(both())[0].structured_content["stdout"] == "hello\n"


def test_calls_past_the_limit_wait_their_turn(shell):
    server = shell(allow_all=True, max_concurrent=1).server

    async def several():
        command = "mkdir lock && sleep 0.05 && rmdir lock"
        return await asyncio.gather(*[server.call_tool("run", {"command": command}) for _ in range(4)])

    assert [result.text for result in asyncio.run(several())] == ["Exit code 0\n"] * 4


def test_progress_is_reported_and_cancelling_ends_the_group(served, lifeline):
    _, pipe = served
    command = lifeline.HOLD + "printf 12345; sleep 99 | cat"
    progress = pipe.ask(call("run", {"command": command}, id="slow", meta={"progressToken": "p"}))
    assert progress["params"]["progressToken"] == "p" and "5 bytes" in progress["params"]["message"]
    pipe.send(notification("notifications/cancelled", requestId="slow"))
    lifeline.wait_until_dropped()
    pipe.send(request("tools/list", id="next"))
    assert next(message for message in iter(pipe.receive, None) if "id" in message)["id"] == "next"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_commands_end_with_the_server(served, lifeline, ending):
    child, pipe = served
    pipe.send(call("run", {"command": lifeline.HOLD + "trap '' TERM; sleep 99 | cat"}))
    lifeline.wait_until_held()
    # A reply shows that the first call is under way in full.
    pipe.ask(call("run", {"command": "true"}))
    child.send_signal(ending)
    assert child.wait(PATIENCE) == (-ending if ending == signal.SIGKILL else 1)
    lifeline.wait_until_dropped()
    assert (b'"run" was cut short' in child.stderr.read()) == (ending != signal.SIGKILL)


def test_calls_in_flight_are_answered_at_the_end_of_input(served):
    child, pipe = served
    pipe.send(call("run", {"command": "sleep 0.2; echo late"}))
    pipe.close()
    assert text_of(pipe.receive()) == "Exit code 0\n[stdout]\nlate\n"
    assert child.wait(PATIENCE) == 0
