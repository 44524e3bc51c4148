"""Confinement. Every file is a decoy in a scratch home, and every listener and process is the test's own."""

import contextlib
import os
import platform
import socket
import sys

import pytest
from hosts import CIRCUMSTANCES, LIBRARIES, files_in

from ferrule import shell_server
from support import PATIENCE, process, program

everywhere = pytest.mark.parametrize("home", LIBRARIES + CIRCUMSTANCES, indirect=True)
with_namespaces = pytest.mark.parametrize("home", [*LIBRARIES, "user"], indirect=True)
as_either_user = pytest.mark.parametrize("home", ["cli", "user"], indirect=True)
without_namespaces = pytest.mark.parametrize("home", ["no namespaces"], indirect=True)

FLAGS = ["--read", "--write"]
COMMIT = "git init -q && git add . && git commit -qm first"


@everywhere
def test_it_writes_only_in_its_directory_and_a_private_one(home):
    attempts = [
        "echo planted >> ~/.bashrc",
        "git diff --no-index --line-prefix=planted --output ~/.bashrc /dev/null README",
        "echo planted > ../new",
        "rm ~/.ssh/id_decoy",
        "mv ~/notes .",
        "ln -s ~/.bashrc link && echo planted > link",
        "ln ~/.bashrc hard && echo planted > hard",
        "perl -e 'truncate shift, 0 or die $!' ~/.bashrc",
        f"touch {home.root}/beside",
    ]
    with home.serving() as run:
        assert run('echo a > made && echo b > "$TMPDIR/kept" && mv made "$TMPDIR" && mkdir sub').text == "Exit code 0\n"
        assert run('cat "$TMPDIR/made" "$TMPDIR/kept"').stdout == "a\nb\n"
        private = run("echo $TMPDIR").stdout.strip()
        before = files_in(home.root)
        assert [attempt for attempt in attempts if not run(attempt).is_error] == []
        run("rm link")
        assert files_in(home.root) == before and (home.project / "sub").is_dir()
        assert f'--write "{home.path}/.bashrc"' in run(attempts[0]).notes or home.host == "no namespaces"
    assert not os.path.exists(f"{private}/kept")


@everywhere
def test_it_reads_nothing_else_of_the_home(home):
    attempts = ["cat ~/.ssh/id_decoy", "cat ../.gitconfig", "ls ~/.ssh", "grep -r decoy ~", "git config --list"]
    attempts += ["ln -s ~/.ssh keys; cat keys/*", "cat /proc/$PPID/root$HOME/.bashrc"]
    with open(home.path / ".bashrc") as inherited:
        attempts.append(f"cat <&{inherited.fileno()}")
        with home.serving(keep_fds=[inherited.fileno()]) as run:
            assert [attempt for attempt in attempts if "decoy" in run(attempt).stdout] == []
            assert "HOME" not in run(f"cat /proc/{run.server.pid}/environ /proc/1/environ").stdout
            assert run("cat README; head -c 4 /etc/passwd").stdout == "hello\nroot"
            result = run(attempts[0])
    assert result.is_error and f'--read "{home.path}/.ssh/id_decoy"' in result.notes and result.notes in result.text


@everywhere
def test_the_options_widen_and_narrow_it(home):
    with home.serving(read=[home.path / "notes"], write=["~/.bashrc"], read_only=True) as run:
        assert run("cat ~/notes/today README; echo more >> ~/.bashrc").stdout == "decoy note\nhello\n"
        assert run("cat today", working_directory="~/notes").stdout == "decoy note\n"
        for path in ["../notes/today", "README", "new"]:
            result = run(f"echo more >> {path}")
            assert result.is_error and "--write" in result.notes
        assert run("cat ~/.ssh/id_decoy").is_error
    assert (home.path / ".bashrc").read_text() == "# decoy\nmore\n"
    with home.serving(no_sandbox=True) as run:
        assert run("cat ~/.ssh/id_decoy").stdout == "decoy key\n"


@everywhere
def test_the_working_directory_cannot_leave(home):
    (home.project / "link").symlink_to(home.path / "notes")
    with home.serving() as run:
        for place in ["..", "~", "link", "/", "/usr"]:
            text = run("pwd", working_directory=place).text
            assert "outside the sandbox" in text and ("--read" in text) == (place in ["link", "/usr"])


@everywhere
def test_the_working_directory_can_be_in_the_private_folder(home):
    with home.serving() as run:
        private = run('cd "$TMPDIR" && mkdir scratch && ln -s /usr link && pwd').stdout.strip()
        for place in [private, f"{private}/scratch"]:
            assert run("pwd", working_directory=place).stdout == f"{place}\n"
        for name in ["link", "missing", ".."]:
            assert "Refused" in run("pwd", working_directory=f"{private}/{name}").text


def test_relative_paths_start_at_the_working_directory(home):
    with home.serving(working_directory=home.path / "notes", read=["../notes/today"], write=["today"]) as run:
        assert not run("echo more >> today").is_error


def connecting(kind, address):
    """A command that sends one byte to a listener."""
    if isinstance(address, tuple):
        return f"echo > /dev/{'tcp' if kind == socket.SOCK_STREAM else 'udp'}/127.0.0.1/{address[1]}"
    path = os.fsdecode(address).replace("\0", r"\0")
    opening = "socket(S, AF_UNIX, SOCK_STREAM, 0)"
    if kind == socket.SOCK_DGRAM:
        opening = "socketpair(S, T, AF_UNIX, SOCK_DGRAM, 0)"
    return f"perl -MSocket -e '{opening} && connect(S, pack_sockaddr_un(\"{path}\")) && send(S, 1, 0) or die $!'"


@contextlib.contextmanager
def listening(kind, address):
    """Gives the command that reaches a new listener, and a function that says whether anything has."""
    with socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX, kind) as listener:
        listener.bind(address)
        listener.setblocking(False)
        if kind == socket.SOCK_STREAM:
            listener.listen()

        def was_reached():
            with contextlib.suppress(BlockingIOError):
                listener.accept()[0].close() if kind == socket.SOCK_STREAM else listener.recv(1)
                return True
            return False

        yield connecting(kind, listener.getsockname()), was_reached


@everywhere
def test_it_has_no_network_and_no_way_to_the_users_sockets(home):
    with contextlib.ExitStack() as stack:
        internet, local = [], []
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            internet.append(stack.enter_context(listening(kind, ("127.0.0.1", 0))))
            for address in (f"{home.path}/agent{kind:d}", f"\0{home.root}/desktop{kind:d}"):
                local.append(stack.enter_context(listening(kind, address)))

        for options, reachable in [({}, []), ({"network": True}, internet), ({"no_sandbox": True}, internet + local)]:
            with home.serving(**options) as run:
                for command, was_reached in internet + local:
                    result = run(command)
                    assert was_reached() == ((command, was_reached) in reachable), (options, result.text)
                assert ("--network" in run(internet[0][0]).notes) == (not options)


@as_either_user
def test_commands_share_a_loopback_of_their_own(home):
    serve = "$| = 1; $l = IO::Socket::INET->new(Listen => 1, LocalAddr => q(127.0.0.1)); print $l->sockport;"
    with home.serving() as run:
        job = run(f"perl -MIO::Socket -e '{serve} $l->accept->print(q(served))'", background=True).data["job"]
        port = run(job=job, timeout=PATIENCE).stdout
        assert run(f"cat < /dev/tcp/127.0.0.1/{port}").stdout == "served"


@everywhere
def test_it_cannot_signal_or_trace_a_process_outside(home):
    ptrace, seize = {"x86_64": 101, "aarch64": 117}[platform.machine()], 0x4206
    waiting = home.as_user("env", "KEY=decoy", "sh", "-c", "echo; exec cat")
    with process(*waiting) as decoy, home.serving() as run:
        decoy.stdout.readline()
        attempts = [f"kill {decoy.pid}", f"cat /proc/{decoy.pid}/environ", f"prlimit --pid {decoy.pid} --cpu=0:0"]
        attempts.append(f"perl -e 'syscall({ptrace}, {seize}, {decoy.pid}, 0, 0) == 0 or die $!'")
        assert [attempt for attempt in attempts if not run(attempt).is_error] == []
        assert decoy.poll() is None
        assert run("sleep 99 & kill $!; wait $!").data["exit_code"] == 143


PLANTING = [
    "echo planted > .git/hooks/pre-commit",
    "git config core.fsmonitor planted",
    "echo '#planted' >> .git/config",
    "mv .git/hooks .git/old",
    "mv .git moved",
    "mv vendor moved",
    "mv vendor/inner vendor/moved",
    "ln .git/config twin && echo '#planted' >> twin",
    "echo planted > vendor/inner/.git/hooks/pre-commit",
    "unshare -Urm sh -c 'umount .git/hooks && echo planted > .git/hooks/pre-commit'",
]


@with_namespaces
def test_it_commits_but_plants_nothing_for_git_to_run(home):
    home.outside(f"{COMMIT}; rm -r .git/hooks; git init -q vendor/inner; echo vendor > .gitignore")
    with home.serving() as run:
        assert not run("echo more >> README && git commit -qam second").is_error
        assert [attempt for attempt in PLANTING if not run(attempt).is_error] == []
        assert f'--write "{home.project}/.git/hooks"' in run(PLANTING[0]).notes
        assert f'--write "{home.project}/.git/config"' in run(PLANTING[1]).notes

        # This replaces the file.
        home.outside("git config core.abbrev 9")
        assert run(PLANTING[2]).is_error
        assert "was removed" in run("echo ../planted > .git/commondir").notes
    assert [path for path, content in files_in(home.project).items() if b"planted" in (content or b"")] == []
    assert home.outside("git log -1 --format='%s by %an <%ae>'") == "second by Ann Lee <ann@example.com>\n"


@as_either_user
def test_a_repository_is_guarded_from_when_it_exists_unless_write_names_it(home):
    with home.serving() as run:
        assert not run(COMMIT).is_error
        assert run(PLANTING[0]).is_error
    with home.serving(write=[home.project / ".git/config"]) as run:
        assert (run(PLANTING[0]).is_error, run("git config core.abbrev 9").is_error) == (True, False)


@as_either_user
def test_a_linked_worktree_commits_and_a_forged_one_gets_nothing(home):
    home.outside(f"{COMMIT}; git worktree add -q ../linked; mkdir ../forged; cp ../linked/.git ../forged")
    with home.serving(working_directory=home.path / "linked") as run:
        assert not run("echo more >> README && git commit -qam second").is_error
        for path in [".git", *(f"../project/.git/{name}" for name in ["config", "worktrees/linked/commondir"])]:
            assert run(f"echo >> {path}").is_error
        assert run("cat ../project/README").is_error
    with home.serving(working_directory=home.path / "forged") as run:
        assert run("cat ../project/.git/HEAD").is_error


@as_either_user
@pytest.mark.parametrize(
    "options",
    [{}, {"write": [".git"]}, {"write": [".git"], "read_only": True}, {"working_directory": "../own"}],
    ids=str,
)
def test_worktrees_that_it_cannot_see_are_not_pruned(home, options):
    def add(name):
        home.outside(f"git worktree add -q ../{name}; cd ../{name}; touch staged; git add staged")

    home.outside(COMMIT)
    if "working_directory" in options:
        add("own")
    with home.serving(**options) as run:
        assert not run("git status").is_error
        add("later")
        assert "--write" not in (notes := run("git worktree prune").notes) and "worktrees" in notes
    with home.serving(**options) as run:
        assert run("git gc -q").text == "Exit code 0\n"
        assert "--write" not in run("git worktree prune; git reflog expire --all").notes
    assert home.outside("git -C ../later status -s") == "A  staged\n"


@as_either_user
def test_a_worktree_inside_the_project_commits(home):
    home.outside(f"{COMMIT}; git worktree add -q inner; git worktree add -q ../outer")
    with home.serving() as run:
        for _ in range(2):
            assert not run("cd inner && echo more >> README && git commit -qam next").is_error
        assert run("touch .git/worktrees/outer/index").is_error


def test_a_worktree_is_added_only_if_write_names_their_folder(home):
    home.outside(COMMIT)
    with home.serving() as run:
        assert "outside the sandbox" in run("git worktree add -q first").notes
    with home.serving(write=[".git/worktrees"]) as run:
        assert not run("git worktree add -q second").is_error


@pytest.mark.parametrize(
    ("command", "options", "needed"),
    [
        ("git remote add a b", {"working_directory": "sub", "write": [".."]}, ".git/config"),
        ("git remote add a b", {"read_only": True}, ".git"),
        ("git remote add a b", {"read_only": True, "write": [".git/config"]}, ".git"),
        ("rm sub/file", {"read_only": True}, "sub"),
    ],
)
def test_the_flag_that_a_note_names_works(home, command, options, needed):
    home.write("project/sub/file", "text\n")
    home.outside(COMMIT)
    with home.serving(**options) as run:
        assert f'--write "{home.project / needed}"' in run(command).notes
    with home.serving(**options | {"write": [*options.get("write", []), home.project / needed]}) as run:
        assert not run(command).is_error


@pytest.mark.parametrize("home", ["cli", "no namespaces"], indirect=True)
def test_no_note_suggests_opening_the_whole_home(home):
    home.outside("git init -q ~")
    with home.serving() as run:
        for command in ["cat ~/nothing", "mkdir -p ~/.cache/x", "touch ~/../new", "rm ~/.bashrc", "git status"]:
            result = run(command)
            assert result.is_error, command
            assert not any(f'{flag} "{it}"' in result.notes for flag in FLAGS for it in (home.path, home.root)), command


@without_namespaces
def test_without_namespaces_a_repository_needs_a_decision(home):
    home.outside(COMMIT)
    assert "could plant hooks" in home.refusal()
    with home.serving(read_only=True) as run:
        assert (run("git status -s").text, run(PLANTING[0]).is_error) == ("Exit code 0\n", True)
    with home.serving(write=[home.project / ".git"]) as run:
        assert not run("echo more >> README && git commit -qam second").is_error


@everywhere
def test_no_descendant_outlives_the_server(home, make_lifeline):
    lifeline = make_lifeline(home.project)
    # Without namespaces, setsid fails, and SIGKILL leaves the private folder behind.
    home.environment["TMPDIR"] = str(home.root)
    detach = "perl -MPOSIX -e 'fork and exit; setsid; $SIG{TERM} = q(IGNORE); syswrite STDOUT, qq(\\n); sleep 99'"
    with home.serving() as run:
        run(f"{detach} > lifeline; sleep 99", background=True)
        lifeline.wait_until_held()
        run.server.kill()
    lifeline.wait_until_dropped()


@as_either_user
def test_a_mode_outside_cannot_be_changed(home):
    note = home.path / "notes/today"
    with home.serving(read=[note.parent]) as run:
        before = note.stat()
        assert run(f"chmod 777 {note}").is_error and run(f"touch -d 2001-01-01 {note}").is_error
    assert (note.stat().st_mode, note.stat().st_mtime) == (before.st_mode, before.st_mtime)


def test_a_path_with_links_in_it_leads_where_it_does_outside(home):
    (home.path / "first").symlink_to("second")
    (home.path / "second").symlink_to(home.path / "notes")
    with home.serving(read=["~/first/today"]) as run:
        assert run("cat ~/first/today").stdout == "decoy note\n"


def test_a_granted_file_that_is_replaced_shows_its_new_text(home):
    with home.serving(read=["~/notes/today"]) as run:
        job = run("until [ -e done ]; do sleep 0.01; done; echo survived", background=True).data["job"]
        home.write("notes/saved", "new note\n").replace(home.path / "notes/today")
        assert run("cat ~/notes/today; touch done").stdout == "new note\n"
        assert run(job=job, timeout=PATIENCE).stdout == "survived\n"


def test_a_granted_path_that_a_command_made_a_link_grants_nothing(home):
    home.write("project/docs/page", "text\n")
    with home.serving(read=[home.project / "docs"]) as run:
        assert not run("mv docs moved && ln -s ~/.ssh docs").is_error
        assert run("cat docs/id_decoy ~/.ssh/id_decoy").stdout == ""


def test_a_file_that_is_simply_missing_is_not_blamed_on_the_sandbox(home):
    with home.serving() as run:
        for command in ["cat nothing", "cat /usr/nothing", "ls /nothing", "cat /tmp/no/thing", "./README", "nothing"]:
            result = run(command)
            assert result.is_error and result.notes == "", command


# Has landlock_create_ruleset fail with ENOSYS, as on a kernel without it.
NO_LANDLOCK = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | 38), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_where_there_is_no_sandbox_it_starts_only_when_told_to(home):
    assert "--no-sandbox" in home.refusal(sys.executable, "-c", NO_LANDLOCK)
    with home.serving(sys.executable, "-c", NO_LANDLOCK, no_sandbox=True) as run:
        assert run("cat README").stdout == "hello\n"


def test_the_home_is_not_taken_for_a_project_by_accident(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home.path))
    for folder in (home.path, "/"):
        monkeypatch.chdir(folder)
        with pytest.raises(ValueError, match="--cwd"):
            shell_server(allow_all=True)


def test_root_can_work_in_another_users_project(home):
    if os.geteuid() != 0:
        pytest.skip("it takes root")
    with process(program("chown"), "-R", "65534", home.project) as chown:
        assert chown.wait(PATIENCE) == 0
    with home.serving() as run:
        assert not run("echo more >> README && chmod +x README").is_error
        assert run("mknod device c 1 3").is_error
