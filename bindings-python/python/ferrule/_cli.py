"""The console script. The core reads the command line, and leaves to Python only the import for `serve`."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import signal
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from ferrule import _native
from ferrule._server.server import Server


class _Exit(SystemExit):
    """Ends the command with one line on standard error."""

    def __init__(self, status: int, text: str) -> None:
        print(f"ferrule: {text}", file=sys.stderr)
        super().__init__(status)


def main() -> int:
    # Python's own handler would only run once the core had returned.
    earlier = signal.signal(signal.SIGINT, signal.SIG_DFL)
    action = _native.run_cli(sys.argv, sys.executable)
    if isinstance(action, int):
        return action
    signal.signal(signal.SIGINT, earlier)
    _serve(*action)
    return 0


def _serve(file: Path, name: str | None, http: dict[str, Any] | None) -> None:
    if http is None:
        _native.protect_stdio()
    run = Server.run

    def serve(server: Server) -> None:
        Server.run = run  # type: ignore[method-assign]
        try:
            server.run("stdio" if http is None else "http", **http or {})
        except (OSError, ValueError) as error:
            # An address that cannot be used needs no traceback, but a lifespan's own error does.
            if Path(__file__).parent not in Path(traceback.extract_tb(error.__traceback__)[-1].filename).parents:
                raise
            raise _Exit(1 if isinstance(error, OSError) else 2, str(error)) from None

    def run_during_import(server: Server, *_: object, **__: object) -> None:
        if name is None or vars(module).get(name) is server:
            serve(server)
            sys.exit()

    # A file may end in a bare `server.run()`. It is then served from there, on the transport that was asked for.
    module = _module_for(file.absolute())
    Server.run = run_during_import  # type: ignore[method-assign, assignment]
    assert module.__spec__ is not None and module.__spec__.loader is not None
    module.__spec__.loader.exec_module(module)
    serve(_server_in(module, file, name))


def _module_for(file: Path) -> ModuleType:
    """An empty module, in the surroundings that `python file` would give it, but not named `__main__`."""
    sys.path.insert(0, str(file.resolve().parent))
    sys.argv = [str(file)]
    name = file.stem if file.stem.isidentifier() and file.stem not in sys.modules else "__ferrule_app__"
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    return sys.modules[name]


def _server_in(module: ModuleType, file: Path, name: str | None) -> Server:
    servers = {key: value for key, value in vars(module).items() if isinstance(value, Server)}
    if not servers:
        raise _Exit(2, f"{str(file)!r} has no ferrule.Server at its top level")
    if name in servers:
        return servers[name]
    if name is None and len(set(map(id, servers.values()))) == 1:
        return next(iter(servers.values()))
    problem = "several servers" if name is None else f"no server named {name!r}"
    raise _Exit(2, f"{str(file)!r} has {problem}; add one of {', '.join(f':{key}' for key in servers)}")
