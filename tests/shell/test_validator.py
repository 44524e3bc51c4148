"""The tool from Python: validators, options, and a server that has other tools."""

import asyncio
import threading

import pytest

from ferrule import Auth, Principal, Server, ToolError, register_shell_tool, shell_server
from support import call, post, request


def raising(error):
    def validator(*_):
        raise error

    return validator


async def approve_later(*_):
    await asyncio.sleep(0)
    return True


def test_it_gets_the_command_as_typed_and_the_real_directory(shell, stand_ins):
    seen = []
    (stand_ins.work / "link").symlink_to("src")
    run = shell(allowed_commands=["ls"], validator=lambda line, folder: seen.append((line, folder)) or True)
    assert not run("ls  -l", working_directory="work/../work/link").is_error
    assert run("rm x").is_error
    assert seen == [("ls  -l", str(stand_ins.work / "src"))]
    assert stand_ins.started() == ["ls"]


@pytest.mark.parametrize("validator", [lambda *_: True, approve_later])
def test_it_can_be_the_only_gate(shell, stand_ins, validator):
    assert shell(validator=validator)("ls $(cat)").structured_content["stdout"] == "<ls><<cat>>"


@pytest.mark.parametrize("answer", [False, None, 1, "", [True], {"approved": True}, object()], ids=type)
def test_only_true_approves(shell, stand_ins, answer):
    result = shell(allow_all=True, validator=lambda *_: answer)("ls")
    assert result.is_error and result.text.startswith("Refused, and nothing was run: the server's validator")
    assert stand_ins.started() == []


@pytest.mark.parametrize("validator", [lambda *_: "true", raising(ToolError("true"))])
def test_text_is_the_reason_to_refuse(shell, stand_ins, validator):
    assert shell(validator=validator)("ls").text == "Refused, and nothing was run: true"
    assert stand_ins.started() == []


def test_an_exception_refuses_and_goes_only_to_the_log(shell, stand_ins, caplog):
    result = shell(validator=raising(KeyError("hunter2")))("ls")
    assert result.is_error and "validator failed" in result.text and "hunter2" not in result.text
    assert "hunter2" in caplog.text and result.text.split()[-1].rstrip(").") in caplog.text
    assert stand_ins.started() == []


def test_no_answer_refuses(shell, stand_ins):
    release = threading.Event()
    result = shell(validator=lambda *_: release.wait(), max_timeout=0.1)("ls")
    release.set()
    assert "did not answer in time" in result.text
    assert stand_ins.started() == []


def test_it_joins_other_tools_and_can_be_replaced(stand_ins):
    server = Server("desk")
    server.register_tool(lambda: "pong", name="ping")
    register_shell_tool(server, allowed_commands=["ls"])
    register_shell_tool(server, allowed_commands=["git"], tool_name="git")
    with pytest.raises(ValueError, match="already registered"):
        register_shell_tool(server, allow_all=True)
    server.remove_tool("run")
    register_shell_tool(server, allowed_commands=["cat"])

    assert [tool["name"] for tool in server.list_tools()] == ["ping", "git", "run"]
    assert [server.call_tool(name, {"command": "cat"}).is_error for name in ("git", "run")] == [True, False]
    templates = server.handle(request("resources/templates/list"))["result"]["resourceTemplates"]
    assert [template["name"] for template in templates] == ["git output", "run output"]
    assert server.call_tool("ping").text == "pong"
    server.close()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give allowed_commands, allow_all or a validator"),
        ({"allow_all": True, "allowed_commands": ["ls"]}, "not both"),
        ({"allow_all": "no"}, "allow_all"),
        ({"allow_all": True, "timeout": 0}, "timeout must be more than 0"),
        ({"allow_all": True, "timeout": 9, "max_timeout": 5}, "not be more than max_timeout"),
        ({"allow_all": True, "working_directory": "missing"}, "missing"),
        ({"allow_all": True, "max_output_bytes": 1}, "max_output_bytes"),
        ({"allow_all": True, "read": ["missing"]}, "cannot let commands use"),
        ({"allow_all": True, "read_only": True, "no_sandbox": True}, "read_only needs the sandbox"),
        ({"allow_all": True, "max_jobs": 65}, "max_jobs"),
        ({"allow_all": True, "pass_env": ["KEY=value"]}, "name alone"),
        ({"allow_all": True, "validator": False}, "a validator is a function"),
        ({"allow_all": True, "alowed_commands": ["ls"]}, "alowed_commands"),
    ],
)
def test_wrong_options_are_refused(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        shell_server(**options)


def test_over_http_a_run_needs_its_scope_and_its_output_is_the_callers_own():
    holders = {"a": Principal("first", ["shell"]), "b": Principal("second", ["shell"]), "c": Principal("third")}
    server = shell_server(allowed_commands=["seq"], max_output_bytes=1024, scopes="shell", auth=Auth(tokens=holders))
    with server.start_http(port=0) as http:

        def send(token, message):
            return post(http.url, message, {"authorization": f"Bearer {token}"})

        run = call("run", {"command": "seq 1000"})
        assert send("c", run).status == 403
        read = request("resources/read", uri=send("a", run).json()["result"]["structuredContent"]["full_output"][0])
        assert send("a", read).json()["result"]["contents"][0]["text"].count("\n") == 1000
        assert send("b", read).json()["error"]["code"] == -32602
        assert send("c", read).status == 403
        assert send("c", request("resources/templates/list")).json()["result"]["resourceTemplates"] == []


def test_two_shells_can_be_included_and_keep_their_own_output():
    outer = Server("outer")
    for prefix in "ab":
        outer.include(shell_server(allowed_commands=["seq"], max_output_bytes=1024), prefix)
    for tool, count in [("a_run", 1000), ("b_run", 2000)]:
        (uri,) = outer.call_tool(tool, {"command": f"seq {count}"}).structured_content["full_output"]
        assert outer.read_resource(uri).text.count("\n") == count
    outer.close()
