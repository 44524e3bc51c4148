"""A scratch home with decoys in it, and the `run` tool served there by each library and as each kind of user."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import PATIENCE, Pipe, call, need, process, program
from support.commands import ferrule
from support.native import compile_c, perl

LIBRARIES = ["cli", "python", "c", "perl"]
# The command, as an ordinary user, and on a system that refuses namespaces as Docker's default does.
CIRCUMSTANCES = ["user", "no namespaces"]
NOBODY = 65534

_PYTHON = "import ferrule, json, sys; ferrule.shell_server(**json.loads(sys.argv[1])).run()"
_PERL = """
    use Ferrule;
    use Cpanel::JSON::XS;
    my %options = %{ decode_json($ARGV[0]) };
    $_ = $_ ? 1 : 0 for grep { Cpanel::JSON::XS::is_bool($_) } values %options;
    Ferrule->new(name => 'shell')->register_shell(%options)->run_stdio;
"""
_C = """
#include <ferrule.h>
int main(int argc, char **argv) {
    ferrule_server *server = ferrule_server_new("shell", NULL);
    return ferrule_add_shell(server, argv[argc - 1], NULL, NULL, NULL) || ferrule_start_stdio(server) ||
           ferrule_run(server);
}
"""
# The limit is that of the test's own user namespace.
_NO_NAMESPACES = 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"'


def flags(options):
    for name, value in options.items():
        flag = {"working_directory": "--cwd", "allowed_commands": "--allow"}.get(name, "--" + name.replace("_", "-"))
        for item in value if isinstance(value, list) else [value]:
            yield from [flag] if item is True else [flag, item]


class Result:
    def __init__(self, reply):
        self.text, self.is_error = reply["result"]["content"][0]["text"], reply["result"]["isError"]
        self.data = reply["result"].get("structuredContent", {})
        self.stdout, self.notes = self.data.get("stdout"), " ".join(self.data.get("sandbox", []))


class Home:
    def __init__(self, root, host):
        self.root, self.host = root, host
        self.path = root / "home"
        self.project = self.path / "project"
        self.environment = {"HOME": str(self.path), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.write(".bashrc", "# decoy\n")
        self.write(".ssh/id_decoy", "decoy key\n")
        self.write("notes/today", "decoy note\n")
        self.write(".gitconfig", "[user]\nname = Ann Lee\nemail = ann@example.com\n[github]\ntoken = decoy token\n")
        self.write("project/README", "hello\n")

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def needs(self, *names):
        for name in names:
            need(shutil.which(name, path=self.environment["PATH"]), f"the system's {name}")

    def as_user(self, *command):
        """The command, for the user whom the server runs as. All of the scratch folder is theirs."""
        if self.host != "user" or os.geteuid() != 0:
            return list(command)
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.root], check=True)
        return [program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *command]

    def outside(self, script):
        """Runs a script in the project as its user would, with no sandbox."""
        command = self.as_user("bash", "-ec", script)
        done = subprocess.run(command, cwd=self.project, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def command(self, **options):
        options = json.loads(json.dumps({"working_directory": self.project} | options, default=str))
        if "allowed_commands" not in options:
            options["allow_all"] = True
        if self.host == "python":
            return [sys.executable, "-c", _PYTHON, json.dumps(options)]
        if self.host == "perl":
            return perl("-e", _PERL, json.dumps(options))
        if self.host == "c":
            (self.root / "main.c").write_text(_C)
            return [compile_c(self.root, self.root / "main.c"), json.dumps(options)]
        cli = ferrule("native")
        if self.host == "user":
            # The tree may be where only root can look.
            cli = self.root / "ferrule"
            if not cli.exists():
                shutil.copy(ferrule("native"), cli)
        wrapper = [program("unshare"), "-Ur", "sh", "-c", _NO_NAMESPACES, "sh"] if self.host == "no namespaces" else []
        return self.as_user(*wrapper, cli, "shell", *flags(options))

    def refusal(self, *wrapper, **options):
        """What the command says when it does not start."""
        command = [str(part) for part in [*wrapper, *self.command(**options)]]
        done = subprocess.run(command, input="", env=self.environment, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 2
        return done.stderr

    @contextlib.contextmanager
    def serving(self, *wrapper, keep_fds=(), **options):
        """Gives a function that runs a command on a new server."""
        command = [*wrapper, *self.command(**options)]
        with process(*command, env=self.environment, cwd=self.project, pass_fds=keep_fds, stderr=None) as child:
            pipe = Pipe(child.stdin, child.stdout)

            def run(command=None, **arguments):
                given = arguments if command is None else {"command": command, **arguments}
                return Result(pipe.ask(call("run", given)))

            run.server = child
            yield run
            pipe.close()
            child.wait(PATIENCE)


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
