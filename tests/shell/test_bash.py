"""Commands do what bash does with them, under a list too. Where there is no bash, they do nothing else."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hosts import files_in

from support import PATIENCE, program

# Model-written, in the forms that coding agents use, and not chosen by whether they pass.
COMMANDS = Path(__file__).with_name("agent_commands.txt").read_text().split("\n%\n")
ALLOWED = """
    ls,cat,head,tail,grep,find,sed,awk,sort,uniq,cut,tr,wc,nl,diff,comm,tee,xargs,jq,base64,tar,echo,printf,pwd,seq,
    sleep,kill,which,timeout,nproc,mktemp,basename,mkdir,touch,cp,mv,rm,chmod,git,make,python3,node,./scripts/check.sh
"""
PROJECT = {
    "src/app.py": 'def old_name():\n    return 1  # TODO: more\n\n\ndef main():\n    print("ran")\n\n\nmain()\n',
    "src/index.js": "const fs = require('fs');\nfunction start() {} // FIXME\n",
    "tests/test_app.py": "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        assert 0\n",
    "data/a.txt": "pear\napple\nfig\n",
    "data/b.txt": "fig\nplum\napple\n",
    "data/users.csv": "id,name,role\n1,Ann Lee,admin\n2,Bo,user\n3,Cy,user\n",
    "config.json": '{"name": "shop", "version": "1.4.0", "scripts": {"test": "jest", "lint": "eslint ."}}\n',
    "Makefile": "check:\n\techo checked\nbuild:\n\techo built > built\nfail:\n\techo 'error: no'; exit 1\n",
    "NOTES.md": "# Notes\n",
    "scripts/check.sh": '#!/bin/sh\necho "checking $1"\n',
    ".venv/bin/activate": "export VIRTUAL_ENV=$PWD/.venv\n",
}
# They hold times.
UNSTEADY = {".git", "__pycache__", "backup.tgz", "test.log"}


def test_what_agents_write_does_under_a_list_what_it_does_in_bash(home):
    home.needs("git", "jq", "make", "node", "python3")
    for name, text in PROJECT.items():
        home.write(f"project/{name}", text)
    home.outside("git init -qb main; git add .; git commit -qm first; echo >> README; git commit -qam 'Say a bit more'")
    (home.project / "scripts/check.sh").chmod(0o744)
    original = shutil.copytree(home.project, home.root / "original")

    def outcome(run, command):
        """What it printed, and the files afterwards."""
        shutil.rmtree(home.project)
        shutil.copytree(original, home.project)
        home.outside("git update-index -q --refresh")
        printed = run(command)
        return printed, {path: text for path, text in files_in(home.project).items() if not UNSTEADY & {*path.parts}}

    def in_bash(command):
        options = {"cwd": home.project, "env": home.environment, "stdin": subprocess.DEVNULL, "timeout": PATIENCE}
        done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, **options)
        return done.returncode, done.stdout, bool(done.stderr)

    def in_tool(command):
        with home.serving(allowed_commands="".join(ALLOWED.split())) as run:
            result = run(command)
        return (result.data["exit_code"], result.stdout, bool(result.data["stderr"])) if result.data else result.text

    refused = []
    for command in COMMANDS:
        ours = outcome(in_tool, command)
        if isinstance(ours[0], str):
            refused.append(f"{command}: {ours[0]}")
        else:
            assert ours == outcome(in_bash, command), command
    print(*refused, sep="\n")
    assert len(COMMANDS) == 67 and len(COMMANDS) - len(refused) >= 60


@pytest.mark.parametrize("options", [{"allow_all": True}, {"allowed_commands": "echo,ls,mkdir"}], ids=["all", "list"])
def test_what_dash_reads_in_another_way(shell, options):
    run = shell(**options)
    assert run("ls missing &> log && echo PASSED").text == "Exit code 2\n"
    assert run("mkdir {a,b} && ls -d */").structured_content["stdout"] == "a/\nb/\n"


BASH_ONLY = ["ls &> log", "ls |& cat", "echo {a,b}", "[[ a ]]", "cat <<< a", "cat <(ls)", "echo $'a'", "echo -e a"]
BASH_ONLY += ["echo ${a/b/c}", "((a))", "a+=b", "[ a == a ]", "source a", "echo $RANDOM", "echo $(echo {1..3})"]


@pytest.mark.parametrize("options", [{}, {"allowed_commands": "echo,ls,cat"}], ids=["all", "list"])
def test_without_bash_those_are_refused_and_the_rest_runs(home, options):
    hiding = [program("unshare"), "-m" if os.geteuid() == 0 else "-Urm", "sh", "-ec"]
    hiding += ['mount --bind /dev/null "$0"; exec "$@"', os.path.realpath(program("bash"))]
    with home.serving(*hiding, **options) as run:
        assert [command for command in BASH_ONLY if "needs bash" not in run(command).text] == []
        posix = 'for f in R*; do [ -f "$f" ] && cat <<END > out\n${f%ME} $(cat "$f") ${X:-y}\nEND\ndone; cat out'
        assert run(posix).stdout == "READ hello y\n"
