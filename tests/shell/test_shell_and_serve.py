"""Both builds of the command, and `ferrule serve`."""

import asyncio
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

import ferrule as package
from support import PATIENCE, Pipe, call, post, process, text_of
from support.commands import ferrule


def finished(*command, **options):
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=PATIENCE, **options)


def through_official_client(cli, arguments, use, mode="auto"):
    async def session():
        parameters = StdioServerParameters(command=cli, args=["shell", *map(str, arguments)], env=dict(os.environ))
        async with Client(parameters, mode=mode) as client:
            return await use(client)

    return asyncio.run(session())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_runs_commands(cli, tmp_path, mode):
    async def use(client):
        async def run(command, **arguments):
            return await client.call_tool("run", {"command": command, **arguments})

        assert [tool.name for tool in (await client.list_tools()).tools] == ["run"]
        assert (await run("cat")).content[0].text == "Exit code 0\n"
        assert (await run("pwd")).structured_content["stdout"] == f"{tmp_path.resolve()}\n"
        killed, slow, long = await asyncio.gather(run("kill -9 $$"), run("sleep 99", timeout=0.1), run("seq 1000"))
        assert killed.is_error and killed.structured_content["exit_code"] == 137
        assert slow.is_error and slow.structured_content["timed_out"]
        assert long.structured_content["truncated"]
        assert (await client.read_resource(long.content[1].uri)).contents[0].text.count("\n") == 1000

    through_official_client(cli, ["--allow-all", "--cwd", tmp_path, "--max-output-bytes", 1024], use, mode)


def test_the_flags_reach_the_tool(cli, stand_ins, monkeypatch):
    async def use(client):
        refused = await client.call_tool("run", {"command": "ls; rm x"})
        assert refused.is_error and "Allowed: ls, git status, cat." in refused.content[0].text
        passed = await client.call_tool("run", {"command": "ls $ONE $TWO $THREE"})
        assert passed.structured_content["stdout"] == "<ls><1><2>"
        properties = (await client.list_tools()).tools[0].input_schema["properties"]
        assert "7 by default, at most 8" in properties["timeout"]["description"]
        assert "true by default" in properties["compress"]["description"]

    for name, value in {"ONE": "1", "TWO": "2", "THREE": "3"}.items():
        monkeypatch.setenv(name, value)
    flags = ["--allow", "ls, git status", "--allow=cat", "--pass-env", "ONE, TWO", "--cwd", stand_ins.work]
    flags += ["--write", stand_ins.log]
    through_official_client(cli, [*flags, "--timeout", 7, "--max-timeout", 8, "--compress"], use)
    assert stand_ins.started() == ["ls"]


def test_http_needs_the_token_and_commands_do_not_get_it(cli, stand_ins, monkeypatch):
    monkeypatch.setenv("FERRULE_TOKEN", "open-sesame\n")
    message = call("run", {"command": 'ls "$FERRULE_TOKEN"'})
    flags = ["--allow", "ls", "--cwd", stand_ins.work, "--write", stand_ins.log]
    with process(cli, "shell", *flags, "--http", "127.0.0.1:0") as child:
        url = child.stderr.readline().split()[-1].decode()
        assert [post(url, message, {"authorization": token}).status for token in (None, "Bearer open")] == [401, 401]
        assert stand_ins.started() == []
        reply = post(url, message, {"authorization": "Bearer open-sesame"}).json()
        assert reply["result"]["structuredContent"]["stdout"] == "<ls><>"
        child.terminate()
        assert child.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["shell"], "<--allow <PROGRAMS>|--allow-all>"),
        (["shell", "--allow", " ,"], "names no program"),
        (["shell", "--allow", "ls", "--allow-all"], "cannot be used with"),
        (["shell", "--allow", "*"], "cannot allow"),
        (["shell", "--alow", "ls"], "a similar argument exists: '--allow'"),
        (["shell", "--allow-all", "--timeout", "soon"], "--timeout"),
        (["shell", "--allow-all", "--timeout", "-1"], "more than 0"),
        (["shell", "--allow-all", "--timeout", "nan"], "more than 0"),
        (["shell", "--allow-all", "--cwd", "no\nwhere"], "No such file"),
        (["serve", "app.py", "--http", "localhost"], "HOST:PORT"),
        (["shell", "--allow-all", "--http", "0"], "set FERRULE_TOKEN"),
        (["shel"], "'shell'"),
    ],
)
def test_a_usage_error_is_one_line_and_status_2(cli, arguments, cause, monkeypatch):
    monkeypatch.setenv("FERRULE_TOKEN", " ")
    result = finished(cli, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("ferrule: ") and result.stderr.count("\n") == 1 and cause in result.stderr


@pytest.mark.parametrize("subcommand", [[], ["shell"], ["serve"]])
def test_help_has_examples(cli, subcommand):
    result = finished(cli, *subcommand, "--help")
    assert result.returncode == 0 and "Examples:\n  ferrule " in result.stdout


def test_every_way_to_start_has_the_package_version(cli):
    for command in ([cli], [sys.executable, "-m", "ferrule"]):
        assert finished(*command, "--version").stdout == f"ferrule {package.__version__}\n"


APP = """
from __future__ import annotations
import dataclasses, os, sys
from ferrule import Server
from neighbour import GREETING

print("noise")
os.write(1, b"more noise\\n")
assert sys.argv[1:] == []
server = alias = Server("app")

@dataclasses.dataclass
class Guest:
    name: str

@server.tool
def greet(guest: Guest) -> str:
    return f"{GREETING} {guest.name}"
"""
GREET = call("greet", {"guest": {"name": "you"}})


@pytest.fixture
def app(tmp_path):
    def write(ending=""):
        (tmp_path / "neighbour.py").write_text("GREETING = 'hello'")
        (tmp_path / "app.py").write_text(APP + ending)
        return tmp_path / "app.py"

    return write


@pytest.mark.parametrize(
    ("ending", "suffix"),
    [
        ("", ""),
        ("if __name__ == '__main__': sys.exit(9)", ""),
        ("server.run('http', port=0)", ""),
        ("other = Server('other')\nother.run()", ":server"),
    ],
)
def test_serve_keeps_the_wire_clean_from_before_the_import(app, ending, suffix):
    with process(ferrule("python"), "serve", f"{app(ending)}{suffix}") as child:
        pipe = Pipe(child.stdin, child.stdout)
        assert text_of(pipe.ask(GREET)) == "hello you"
        pipe.close()
        assert (pipe.receive(), child.wait(PATIENCE)) == (None, 0)
        assert sorted(child.stderr.read().splitlines()) == [b"more noise", b"noise"]


@pytest.mark.parametrize(("ending", "address"), [("", "0"), ("server.run()", "http://127.0.0.1:0/rpc")])
def test_serve_over_http(app, ending, address):
    with process(ferrule("python"), "serve", app(ending), "--http", address) as child:
        url = child.stderr.readline().split()[-1].decode()
        assert url.endswith("/rpc" if "rpc" in address else "/mcp")
        assert text_of(post(url, GREET).json()) == "hello you"
        second = finished(ferrule("python"), "serve", app(ending), "--http", url)
        assert second.returncode == 1 and second.stderr.count("\n") == 1 and "in use" in second.stderr


@pytest.mark.parametrize(
    ("ending", "suffix", "cause"),
    [
        ("", "c", "there is no file"),
        ("", ":nope", "no server named 'nope'; add one of :server, :alias"),
        ("other = Server('other')", "", "several servers"),
        ("del server, alias", "", "has no ferrule.Server"),
    ],
)
def test_serve_says_what_it_cannot_find(app, ending, suffix, cause):
    result = finished(ferrule("python"), "serve", f"{app(ending)}{suffix}")
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr


@pytest.mark.parametrize("ending", ["int('x')", "server = alias = Server('app', lifespan=lambda _: int('x'))"])
def test_serve_shows_the_traceback_of_a_broken_file(app, ending):
    result = finished(ferrule("python"), "serve", app(ending))
    assert result.returncode == 1 and "app.py" in result.stderr and "ValueError" in result.stderr


def test_serve_says_in_one_line_that_an_open_address_needs_auth(app):
    result = finished(ferrule("python"), "serve", app(), "--http", "0.0.0.0:0")
    assert result.returncode == 2 and "allow_unauthenticated" in result.stderr and "Traceback" not in result.stderr


def test_the_native_build_points_to_the_package_for_serve(app):
    result = finished(ferrule("native"), "serve", app())
    assert result.returncode == 2 and "needs the Python package" in result.stderr
