"""The package's folders are layers, and its imports have no circle."""

import ast
import graphlib
import subprocess
import sys

import pytest

from support import ROOT

SOURCE = ROOT / "bindings-python/python"
# Each uses only those before it. The last is the package's own __init__.py.
LAYERS = [
    "_native",
    "_util",
    "types",
    "errors",
    "_model",
    "_runtime",
    "_web",
    "_server",
    "_client",
    "_cli",
    "__main__",
    "",
]
FILES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("*.py", "*.pyi")
    for path in (SOURCE / "ferrule").rglob(pattern)
}


def imports_in(source):
    """The package's modules that are imported anywhere, also inside functions and under TYPE_CHECKING."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "name the module in full"
            members = [f"{node.module}.{alias.name}" for alias in node.names]
            names |= {member if member in FILES else node.module for member in members}
    return {name for name in names if name.partition(".")[0] == "ferrule"}


def layer_of(module):
    return LAYERS.index([*module.split("."), ""][1])


@pytest.fixture(scope="module")
def imports():
    return {module: imports_in(path.read_text()) for module, path in FILES.items()}


def test_imports_are_found_wherever_they_stand():
    source = """
import os, ferrule.types
if TYPE_CHECKING:
    from ferrule._server.server import Server
def later():
    from ferrule import Client, _native
"""
    assert imports_in(source) == {"ferrule", "ferrule._native", "ferrule._server.server", "ferrule.types"}


def test_no_module_imports_from_a_higher_layer(imports):
    assert set(map(layer_of, imports)) == set(range(len(LAYERS)))
    assert [(user, used) for user in imports for used in imports[user] if layer_of(used) > layer_of(user)] == []


def test_there_is_no_import_circle(imports):
    # A circle raises CycleError, which names its modules.
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(FILES)


def test_the_client_is_imported_at_its_first_use():
    code = """
import sys, ferrule
print("ferrule._client" in sys.modules, set(ferrule.__all__) <= set(dir(ferrule)), hasattr(ferrule, "Nothing"))
from ferrule import *
print(Client.__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "False",
        "True",
        "False",
        "Client",
    ]
