"""With no flag, a project's tools work in the sandbox, although they are installed in the home."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import program

pytestmark = pytest.mark.parametrize("home", ["cli", "user", "no namespaces"], indirect=True)

_MOUNTING = 'while [ "$1" != -- ]; do mount --bind -o ro "$1" "$2"; shift 2; done; shift; exec "$@"'


def serving_with(home, installed, **options):
    """Serves with real installations in the scratch home, mounted there for the server alone."""
    mounts = []
    for place, source in installed.items():
        (home.path / place).mkdir(parents=True)
        mounts += [source, home.path / place]
    unshare = [program("unshare"), "-m" if os.geteuid() == 0 else "-Urm"]
    return home.serving(*unshare, "sh", "-ec", _MOUNTING, "sh", *mounts, "--", timeout=100, **options)


def on_path(home, folder):
    home.environment["PATH"] = f"{home.path / folder}:{home.environment['PATH']}"


def passes(result, *expected):
    assert not result.is_error and result.notes == "" and all(text in result.stdout for text in expected), result.text


def test_git_and_make(home):
    home.write("project/Makefile", "check: main\n\t./main\n")
    home.write("project/main.c", '#include <stdio.h>\nint main(void) { return puts("built") < 0; }\n')
    home.write(".config/git/ignore", "main\n")
    with home.serving() as run:
        passes(run("make"), "built")
        result = run("git init -q -b main && git add . && git commit -qm first && git status && git ls-files")
        passes(result, "nothing to commit", "\nMakefile\nREADME\nmain.c\n")
        assert result.data["stderr"] == "" and "\nmain\n" not in result.stdout


def test_pytest_in_a_venv(home):
    python, version = ".pyenv/versions/3", sysconfig.get_python_version()
    packages = f"project/.venv/lib/python{version}/site-packages"
    home.write("project/.venv/pyvenv.cfg", f"home = {home.path / python}/bin\n")
    (home.project / ".venv/bin").mkdir()
    (home.project / ".venv/bin/python").symlink_to(home.path / python / f"bin/python{version}")
    home.write("project/test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'file').write_text('text')\n")
    installed = {python: sys.base_prefix, packages: sysconfig.get_path("purelib")}
    # An interpreter that was moved has to be told where its library is.
    moved = f"LD_LIBRARY_PATH=~/{python}/lib PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    with serving_with(home, installed) as run:
        passes(run(f"{moved} .venv/bin/python -m pytest -q"), "1 passed")


def test_cargo_offline(home):
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    rustup = subprocess.run([program("rustup"), "show", "home"], capture_output=True, text=True).stdout.strip()
    home.write(".cargo/credentials.toml", "token = 'decoy'\n")
    home.write("project/Cargo.toml", '[package]\nname = "it"\nedition = "2021"\n[dependencies]\nitoa = "1"\n')
    home.write("project/src/lib.rs", '#[test]\nfn it() { assert_eq!(itoa::Buffer::new().format(7), "7"); }\n')
    on_path(home, ".cargo/bin")
    installed = {".cargo/bin": cargo / "bin", ".cargo/registry": cargo / "registry", ".rustup": rustup}
    with serving_with(home, installed) as run:
        passes(run("cargo test --offline --lib"), "1 passed")
        assert run("cat ~/.cargo/credentials.toml").is_error


def test_npm(home):
    home.needs("npm")
    home.write(".npmrc", "//example.com/:_authToken=decoy\n")
    home.write("project/package.json", '{"scripts": {"test": "node --test"}}')
    home.write("project/it.test.js", "require('node:test')('it', () => {});\n")
    with home.serving() as run:
        passes(run("npm test"), "pass 1")


def test_a_folder_on_the_path_brings_its_installation_and_no_more(home):
    home.write("tools/lib/words", "from the library\n")
    home.write("tools/.env", "decoy\n")
    home.write(".local/share/keyring", "decoy\n")
    home.write(".local/share/apps/greet/lib/words", "from the application\n")
    for name in ("tools/bin/tool", ".local/share/apps/greet/bin/greet"):
        home.write(name, '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/words"\n').chmod(0o755)
    (home.path / ".local/bin").mkdir()
    (home.path / ".local/bin/greet").symlink_to("../share/apps/greet/bin/greet")
    for folder in ("tools/bin", ".local/bin", ""):
        on_path(home, folder)
    with home.serving() as run:
        assert run("tool; greet").stdout == "from the library\nfrom the application\n"
        assert run("cat ~/tools/.env ~/.local/share/keyring ~/.bashrc").stdout == ""


def test_links_that_a_command_left_do_not_widen_the_next_sandbox(home):
    on_path(home, "project/.venv/bin")
    on_path(home, "project/bin")
    links = "ln -s ~/.ssh .venv/lib && ln -s ~/.ssh bin && ln -s ~/.ssh/id_decoy .venv/bin/python"
    with home.serving() as run:
        passes(run(f"mkdir -p .venv/bin && touch .venv/pyvenv.cfg && {links}"))
    with home.serving() as run:
        assert run("cat ~/.ssh/id_decoy").stdout == ""
