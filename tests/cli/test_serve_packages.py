"""`ferrule serve` with a module's name, or a file that belongs to a package."""

import subprocess

import pytest

from support import PATIENCE, Pipe, call, process, text_of
from support.commands import ferrule

APP = """
import asyncio
from ferrule import Server
from .words import GREETING

server = Server("app")
server.register_tool(lambda: f"{GREETING} from {__name__}", name="greet")
"""


def greeting(folder, target):
    with process(ferrule("python"), "serve", target, cwd=folder, stderr=None) as child:
        pipe = Pipe(child.stdin, child.stdout)
        answer = text_of(pipe.ask(call("greet")))
        pipe.close()
        assert child.wait(PATIENCE) == 0
        return answer


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("start", ["", "from .api.app import server"])
@pytest.mark.parametrize("target", ["shop.api.app", "shop.api.app:server", "shop/api/app.py", "shop/api/app.py:server"])
def test_a_module_has_its_own_name_however_it_is_given(tmp_path, target, start):
    files = {"api/app.py": APP, "api/words.py": "from shop.top import GREETING", "top.py": "GREETING = 'hello'"}
    write(tmp_path / "shop", files | {"__init__.py": start, "api/__init__.py": ""})
    assert greeting(tmp_path, target) == "hello from shop.api.app"


@pytest.mark.parametrize("has_start", [False, True])
@pytest.mark.parametrize("folder", ["src", "my-server", "json", "app"])
def test_relative_imports_work_in_any_folder(tmp_path, folder, has_start):
    files = {"app.py": APP, "words.py": "import json; GREETING = json.dumps(1)"}
    write(tmp_path / folder, files | ({"__init__.py": ""} if has_start else {}))
    assert greeting(tmp_path, f"{folder}/app.py").startswith("1 from ")


def test_a_module_that_serves_as_it_is_imported_gets_the_transport_that_was_asked_for(tmp_path):
    write(
        tmp_path / "shop", {"app.py": APP + "asyncio.run(server.run_async('http', port=0))", "words.py": "GREETING = 1"}
    )
    assert greeting(tmp_path, "shop.app:server") == "1 from shop.app"


@pytest.mark.parametrize(
    ("target", "status", "said"), [("shop.nope", 2, "no file or module"), ("shop.app", 1, "shop.words")]
)
def test_a_missing_module_is_told_from_a_broken_one(tmp_path, target, status, said):
    write(tmp_path / "shop", {"app.py": APP})
    done = subprocess.run([ferrule("python"), "serve", target], cwd=tmp_path, input="", capture_output=True, text=True)
    assert done.returncode == status and said in done.stderr
