"""Background jobs: started by one call, read and stopped by later ones."""

import os

import pytest

from ferrule import Auth, Principal, shell_server
from support import PATIENCE, call, eventually, post


@pytest.fixture
def run(shell):
    return shell(allow_all=True)


def start(run, command, **arguments):
    return run(command, background=True, **arguments).structured_content["job"]


def visit(run, job, **arguments):
    return run.server.call_tool("run", {"job": job, "timeout": PATIENCE} | arguments)


def test_each_read_has_the_new_output_and_the_last_the_status(run, tmp_path):
    os.mkfifo(tmp_path / "go")
    started = run("echo one; read < go; echo two >&2; exit 3", background=True)
    job = started.structured_content["job"]
    assert (started.text, started.is_error) == (f"Job {job} is running\n", False)
    assert visit(run, job).text == f"Job {job} is running\n[stdout]\none\n"
    quiet = visit(run, job, timeout=0).structured_content
    assert (quiet["running"], quiet["stdout"], "exit_code" in quiet) == (True, "", False)

    (tmp_path / "go").write_text("\n")
    results = [visit(run, job)]
    while results[-1].structured_content["running"]:
        results.append(visit(run, job))
    assert "".join(result.structured_content["stderr"] for result in results) == "two\n"
    assert results[-1].is_error and results[-1].text.startswith(f"Job {job} has ended\nExit code 3\n")
    assert "no such job" in visit(run, job).text


def test_a_character_is_not_split_between_reads(run, tmp_path):
    os.mkfifo(tmp_path / "go")
    job = start(run, r"printf 'caf\303'; read < go; printf '\251'")
    assert visit(run, job).structured_content["stdout"] == "caf"
    (tmp_path / "go").write_text("\n")
    assert visit(run, job).structured_content["stdout"] == "é"


def test_stopping_ends_its_processes_and_gives_their_last_words(run, lifeline):
    job = start(run, "trap 'echo tidied' TERM; exec 3>lifeline; (echo >&3; exec sleep 99) & wait")
    lifeline.wait_until_held()
    result = visit(run, job, stop=True)
    assert (result.text, result.is_error) == (f"Job {job} was stopped\n[stdout]\ntidied\n", False)
    lifeline.wait_until_dropped()


@pytest.mark.parametrize("no_sandbox", [False, True])
def test_jobs_end_with_the_server(shell, lifeline, no_sandbox):
    run = shell(allow_all=True, no_sandbox=no_sandbox)
    start(run, lifeline.HOLD + "sleep 99 | cat")
    lifeline.wait_until_held()
    run.server.close()
    lifeline.wait_until_dropped()


def test_their_number_time_and_output_are_bounded(shell):
    run = shell(allow_all=True, max_jobs=1, max_concurrent=1, max_output_bytes=1024)
    job = start(run, "seq 2000000; touch written; sleep 99")
    assert f"at most 1 background jobs at once. Stop one of yours: {job}." in run("true", background=True).text
    eventually(lambda: not run("ls written").is_error)
    data = visit(run, job, stop=True).structured_content
    assert data["truncated"] and len(data["stdout"]) <= 1024 and data["stdout"].endswith("\n2000000\n")

    run = shell(allow_all=True, job_timeout=0.1)
    assert "timed out after 0.1 s" in visit(run, start(run, "sleep 99", timeout=99)).text


def test_only_so_many_that_ended_unread_are_kept(shell):
    run = shell(allow_all=True, max_jobs=1)
    jobs = [eventually(lambda: run("true", background=True).structured_content)["job"] for _ in range(3)]
    assert ["no such job" in visit(run, job).text for job in jobs] == [True, False, False]


def test_the_list_and_the_validator_judge_a_job_too(shell):
    run = shell(allowed_commands=["ls"], validator=lambda command, _: "-l" not in command)
    assert [run(command, background=True).is_error for command in ("rm x", "ls -l", "ls")] == [True, True, False]


def test_they_can_be_turned_off(shell):
    run = shell(allow_all=True, max_jobs=0)
    assert "background" not in run.server.find_tool("run")["inputSchema"]["properties"]
    assert run("true", background=True).is_error


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [({}, "give the `command`"), ({"command": "ls", "job": "1"}, "not both"), ({"stop": True}, "needs the `job`")],
)
def test_arguments_that_do_not_go_together(run, arguments, reason):
    assert reason in run.server.call_tool("run", arguments).text


def test_a_job_is_its_callers_own(tmp_path):
    auth = Auth(tokens={"a": Principal("first"), "b": Principal("second")})
    with shell_server(allow_all=True, working_directory=tmp_path, max_jobs=1, auth=auth).start_http(port=0) as http:

        def send(token, **arguments):
            return post(http.url, call("run", arguments), {"authorization": f"Bearer {token}"}).json()["result"]

        job = send("a", command="echo $$; exec sleep 98", background=True)["structuredContent"]["job"]
        pid = int(send("a", job=job, timeout=10)["structuredContent"]["stdout"])
        assert "no such job" in send("b", job=job, stop=True)["content"][0]["text"]
        assert job not in send("b", command="true", background=True)["content"][0]["text"]
        assert send("b", command=f"kill {pid} || cat /proc/{pid}/cmdline")["isError"]
        assert send("a", job=job, timeout=0)["structuredContent"]["running"]
