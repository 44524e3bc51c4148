"""The `run` tool: a command runner that can be trusted with a model."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, TypedDict

from ferrule import _native
from ferrule._model.auth import Auth
from ferrule._server.handler import Handler
from ferrule._server.passthrough import passthrough
from ferrule._server.server import Server
from ferrule._server.signature import Signature
from ferrule._util.json import given

if TYPE_CHECKING:
    from typing_extensions import Unpack

Validator = Callable[[str, str], bool | str | Awaitable[bool | str]]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class ShellOptions(TypedDict, total=False):
    allowed_commands: Iterable[str] | None
    allow_all: bool
    validator: Validator | None
    working_directory: str | os.PathLike[str] | None
    timeout: float | None
    max_timeout: float | None
    compress: bool
    max_output_bytes: int
    max_concurrent: int
    pass_env: Iterable[str]
    tool_name: str
    scopes: Iterable[str]
    read: Paths
    write: Paths
    read_only: bool
    network: bool
    no_sandbox: bool
    max_jobs: int
    job_timeout: float


def shell_server(name: str = "shell", *, auth: Auth | None = None, **options: Unpack[ShellOptions]) -> Server:
    """A server with the `run` tool. Over HTTP it should have `auth`. The options are those of `register_shell_tool`."""
    server = Server(name, auth=auth)
    register_shell_tool(server, **options)
    return server


def register_shell_tool(server: Server, /, **options: Unpack[ShellOptions]) -> None:
    """Adds the `run` tool to a server. Give `allowed_commands`, `allow_all` or a `validator`.

    Args:
        allowed_commands: The programs that may start, each with any arguments that must come first.
        allow_all: Lets any command run.
        validator: Takes the command and its working directory. It returns `True` to approve, or a reason to refuse.
        working_directory: Where commands run unless a call says otherwise.
        timeout: Seconds that a command may run unless a call says otherwise. 30 by default.
        max_timeout: The most seconds that a call can ask for. 600 by default.
        compress: Whether output is compressed unless a call says otherwise.
        max_output_bytes: The most output in one result. 64 KiB by default.
        max_concurrent: Commands that run at once. 64 by default.
        pass_env: Environment variables to hand on to commands.
        tool_name: The tool's name, in place of `run`.
        scopes: The scopes that an HTTP caller needs.
        read: Further files and folders that commands may read.
        write: Further files and folders that commands may read and write.
        read_only: Keeps commands from writing in the working directory.
        network: Lets commands use the network.
        no_sandbox: Runs commands with all of this process's rights.
        max_jobs: Background jobs that run at once. 8 by default, and 0 turns them off.
        job_timeout: The most seconds that a background job may run. An hour by default.
    """
    settings = given(**options)
    for key in settings.keys() & {"allowed_commands", "pass_env", "scopes"}:
        settings[key] = settings[key].split(",") if isinstance(settings[key], str) else list(settings[key])
    for key in settings.keys() & {"read", "write"}:
        paths = [settings[key]] if isinstance(settings[key], str | os.PathLike) else settings[key]
        settings[key] = [os.fspath(path) for path in paths]
    if "working_directory" in settings:
        settings["working_directory"] = os.fspath(settings["working_directory"])
    validator = settings.pop("validator", None)
    try:
        address = None if validator is None else server._registry.install(_handler(validator))
        _native.add_shell(server._core, settings, address, server._registry.install(passthrough()))
    finally:
        server._registry.drain_notices()


def _handler(validator: Validator) -> Handler:
    if not callable(validator):
        raise TypeError("a validator is a function of the command and its working directory")

    # Passes them by position, so that the validator's parameters can have any names.
    def validate(command: str, working_directory: str) -> Any:
        return validator(command, working_directory)

    return Handler(validate, Signature(validate), _native.Call.arguments)
