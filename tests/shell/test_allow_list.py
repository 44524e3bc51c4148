"""The allow-list. Every program here is a recording stand-in."""

import os
import random
import socket
import subprocess

import pytest

from ferrule import shell_server
from support import eventually


@pytest.fixture
def allowing(shell, stand_ins):
    def make(*programs, **options):
        return shell(allowed_commands=programs, working_directory=stand_ins.work, write=stand_ins.log, **options)

    return make


REFUSED = [
    ("ls -l; rm x", "`rm` is not allowed. Allowed: ls, cat, git status."),
    ("ls && rm x", "`rm` is not allowed"),
    ("ls || rm x", "`rm` is not allowed"),
    ("ls & rm x", "`rm` is not allowed"),
    ("ls\nrm x", "`rm` is not allowed"),
    ("ls # note\nrm x", "`rm` is not allowed"),
    ("ls | xargs rm", "`xargs` is not allowed"),
    ("(ls; { rm x; })", "`rm` is not allowed"),
    ("if ls; then ls; elif ls; then ls; else rm x; fi", "`rm` is not allowed"),
    ("while rm x; do ls; done", "`rm` is not allowed"),
    ("r\\m x", "`rm` is not allowed"),
    ("eval ls", "`eval` is not allowed"),
    ("./ls", "`./ls` is not allowed"),
    ("git push", "`git` is not allowed with these arguments"),
    ("git", "with these arguments"),
    ("git stat*", "with these arguments"),
    *[
        (command, "`rm` is not allowed")
        for command in [
            *[f"cat {word}" for word in ["$(rm x)", '"a $(rm x)"', '"$\\\n(rm x)"', "`rm x`", "<(rm x)", "< $(rm x)"]],
            *[f"cat {word}" for word in ["${x:-$(rm x)}", '"${x#`rm x`}"', "$(( $(rm x) ))", "`ls \\`rm x\\``"]],
            *["for f in $(rm x); do ls; done", "ls > >(rm x)", "cat <<END\n$(rm x)\nEND", "a=$(rm x)", "time rm x"],
            *["case a in a) rm x;; esac", "case $(rm x) in a) ;; esac", "[[ $(rm x) ]]", "export a=`rm x`"],
        ]
    ],
    ("cat ${PATH:=.}", "`${NAME:=value}` cannot be checked"),
    *[(f"cat {word}", "be checked") for word in ["${!a}", "${a@P}", "${a[b]}", "$[a]", "$((a[0]))", "$'\\1'"]],
    ("cat ${a:b}", "takes only numbers"),
    ("cat {Z..a}", "keep to one case"),
    ("[[ -v $a ]]", "plain name"),
    *[(command, "not a variable's name") for command in ["read 'a[1]'", "unset 'a[1]'", "read -a a"]],
    *[(command, "must be written out") for command in ["read $a", "set $a"]],
    *[(command, "`export` takes only") for command in ["export $a", "export -f a", "export 'PATH'=."]],
    *[(command, "`set` takes only") for command in ["set -k", "set -a", "set -o posix"]],
    ("command rm x", "`command` is not allowed"),
    ("a=(1)", "arrays"),
    ("$x", "is computed"),
    ("l?", "is computed"),
    ("{rm,x}", "is computed"),
    ("~/ls", "is computed"),
    *[
        (command, "`PATH` may not be set")
        for command in ["PATH=. ls", "PATH=.; ls", "export PATH=.", "read PATH", "unset PATH", "cat $((PATH=1))"]
    ],
    ("for PATH in .; do ls; done", "`PATH` may not be set"),
    *[
        (f"{name}=a ls", "can change which code runs")
        for name in ["LD_PRELOAD", "BASH_ENV", "GIT_EXTERNAL_DIFF", "PAGER", "NODE_OPTIONS", "PYTHONPATH", "CC", "PS4"]
    ],
    *[(command, "can change which code runs") for command in ["CC=a; export CC", "HOME=.", "RANDOM=$a"]],
    ("GIT_CONFIG_GLOBAL=a; git status", "can change which code runs"),
    ("ls() { rm x; }; ls", "functions"),
    ("ls >&b", "may follow `>&`"),
    ("ls\r\nls", "control character '\\r'"),
    ("cat 'a", "single quote is not closed"),
    ("ls &&", "not valid shell syntax"),
    ("ls 99999999999999999999<a", "descriptors 0 to 9"),
]


def test_refusals_give_the_reason_and_run_nothing(allowing, stand_ins, subtests):
    run, before = allowing("ls", "cat", "git status"), stand_ins.files()
    for command, reason in REFUSED:
        with subtests.test(command=command):
            result = run(command)
            assert result.is_error and result.text.startswith("Refused, and nothing was run: ")
            assert reason in result.text
            assert (stand_ins.started(), stand_ins.files()) == ([], before)


ACCEPTED = [
    ("ls *.rs 2>&1 | grep main", "<grep><main>"),
    ("ls *.rs", "<ls><main.rs>"),
    ("cd src && ls", "<ls>"),
    ("git status -s", "<git><status><-s>"),
    ("'ls' \"a b\" c\\ d '' é", "<ls><a b><c d><><é>"),
    ("grep '$(rm x); `rm x` > b' \"a\\$b\" 'end$'", "<grep><$(rm x); `rm x` > b><a$b><end$>"),
    ("ls {a,b} {} {1..2}", "<ls><a><b><{}><1><2>"),
    ("ls $(grep a) `grep b` ${X:-y}", "<ls><<grep><a>><<grep><b>><y>"),
    ("set -e; export CI=true; CONFIG_PATH=a; GIT_PAGER=cat ls $CI $CONFIG_PATH; exit; ls", "<ls><true><a>"),
    ('ls a > out; while read -r line || [ -n "$line" ]; do grep "$line"; done < out', "<grep><<ls><a>>"),
    ("grep do time ! case { function", "<grep><do><time><!><case><{><function>"),
    ("ls" + " if" * 51, "<ls>" + "<if>" * 51),
    ("ls a=b # ; rm x", "<ls><a=b>"),
    ("ls \\\n  -l", "<ls><-l>"),
    ('for f in a "b c"; do ls "$f"; done', "<ls><a><ls><b c>"),
    ("if ! ls >/dev/null; then grep no; else grep $?; fi", "<grep><1>"),
    # dash would read these as a background job followed by `rm x`, and as syntax errors.
    ("ls &>/dev/null rm x", ""),
    ("ls |& grep a <<< text", "<grep><a>"),
]


def test_ordinary_commands_run(allowing, stand_ins, subtests):
    run = allowing("ls", "grep", "git status")
    for command, printed in ACCEPTED:
        with subtests.test(command=command):
            result = run(command)
            assert (result.is_error, result.structured_content["stdout"]) == (False, printed)
            assert set(stand_ins.started()) <= {"ls", "grep", "git"}


def test_here_documents_stay_text(allowing, stand_ins):
    (stand_ins.bin / "cat").write_text('#!/bin/sh\nwhile IFS= read -r line; do printf "%s\\n" "$line"; done\n')
    body = "$(rm x) `rm x` 'é\\\n%end0\n%é\né\nEé\nrm x\n"
    result = allowing("cat")(f"cat <<'EOF' | cat && cat <<-B\n{body}EOF\n\tsecond\n\tB")
    assert result.structured_content["stdout"] == body + "second\n"
    assert stand_ins.started() == []


def test_a_listed_name_means_the_program_and_not_the_builtin(allowing):
    result = allowing("printf", "ls")("printf -v PATH .; ls")
    assert result.structured_content["stdout"] == "<printf><-v><PATH><.><ls>"


def test_relative_entries_of_the_search_path_are_dropped(allowing, stand_ins, monkeypatch):
    monkeypatch.setenv("PATH", f".::src:{stand_ins.bin}")
    allowing("ls")("ls; cd src && ls")
    assert stand_ins.started() == ["ls", "ls"]


def test_a_relative_program_is_allowed_only_where_the_server_is(allowing, stand_ins):
    run = allowing("./ls")
    assert "own directory" in run("cd src && ./ls").text
    assert "own directory" in run("for n in 1 2; do ./ls; cd src; done").text
    assert "own directory" in run("./ls", working_directory="src").text
    assert stand_ins.started() == []
    assert run("./ls").structured_content["stdout"] == "<local ls>"


def test_a_cd_that_stays_where_the_server_is_keeps_a_relative_program(allowing, stand_ins):
    run = allowing("./ls")
    for place in [".", "./", stand_ins.work, f"{stand_ins.work}/"]:
        assert run(f"cd {place} && ./ls").structured_content["stdout"] == "<local ls>"
    for start in ["cd", "cd -", "cd ..", "cd src; cd .", "cd $PWD/src"]:
        assert "own directory" in run(f"{start} && ./ls").text
    assert "own directory" in run("cd . && ./ls", working_directory="src").text


def test_with_no_sandbox_nothing_is_written_and_no_program_gets_a_variable(allowing, stand_ins, monkeypatch):
    monkeypatch.setenv("mode", "safe")
    run, before = allowing("ls", pass_env=["mode"], no_sandbox=True), stand_ins.files()
    commands = [f"ls {how} b" for how in [">", ">>", ">|", "<>", "&>", "2>"]] + ["{ ls; } > b", "> b", "ls < $a"]
    for command in [*commands, "CI=true ls", "export CI", "for mode in other; do ls; done"]:
        assert "with no sandbox" in run(command).text
    assert (stand_ins.started(), stand_ins.files()) == ([], before)
    assert run("a=$(ls); ls $a 2>/dev/null").structured_content["stdout"] == "<ls><<ls>>"


EVALUATING = ["ls $((v))", "ls $((1 + ${w:-v}))", "((v))", "[[ v -eq 0 ]]", "w=v; [[ $w -gt 0 ]]", "w=v; ls $(($w))"]
EVALUATING += ["for ((i = v; i < 0; i++)); do ls; done", '[ -v "$v" ]', 'o=-v; test $o "$v"', 'printf -v "$v" a']
EVALUATING += ["w=v; ls $((w))", "(( $(echo v) ))"]


def test_a_value_is_never_evaluated(allowing, stand_ins, subtests):
    run = allowing("ls", "printf", "echo")
    for command in (f"v='a[$(forbidden)]'; {use}" for use in EVALUATING):
        with subtests.test(command=command):
            assert not run(command).text.startswith("Refused")
            assert "forbidden" not in stand_ins.started()
            subprocess.run(["/bin/bash", "-c", command], cwd=stand_ins.work, capture_output=True)
            assert "forbidden" in stand_ins.started()


def test_an_entry_that_names_no_program_is_warned_of(allowing, caplog):
    allowing("ls", "echo", "./ls", "time", "gti status", "./missing")("ls")
    eventually(lambda: "./missing" in caplog.text)
    assert [record.getMessage().split('"')[1] for record in caplog.records] == ["gti status", "./missing"]


def test_a_file_opened_for_reading_cannot_be_reopened_for_writing(allowing, stand_ins):
    before = stand_ins.files()
    allowing("ls", no_sandbox=True)("ls 1<main.rs >/dev/stdout")
    assert (stand_ins.started(), stand_ins.files()) == (["ls"], before)


def test_no_redirection_opens_a_socket(allowing):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        run = allowing("cat", no_sandbox=True)
        assert "from the network" in run(f"cat </dev/tcp/127.0.0.1/{listener.getsockname()[1]}").text


@pytest.mark.parametrize("empty", [[], "", [" "]])
def test_an_empty_list_refuses_everything(shell, stand_ins, empty):
    assert "the allow-list is empty" in shell(allowed_commands=empty)("ls").text
    assert stand_ins.started() == []


@pytest.mark.parametrize("entry", ["*", "ls; rm", "$EDITOR", "eval", "source", "A=b", "-l", "ls,cat", "'ls"])
def test_an_entry_that_cannot_work_is_refused_at_the_start(entry):
    with pytest.raises(ValueError, match="cannot allow"):
        shell_server(allowed_commands=[entry])


def test_the_description_lists_what_is_allowed():
    tool = shell_server(allowed_commands="ls, git status,").find_tool("run")
    assert "Allowed programs: ls, git status." in tool["description"]


def test_deep_or_awkward_input_gets_an_answer(allowing, stand_ins):
    """Each of these would hang the parser or overflow its stack if it got that far."""
    run = allowing("ls")
    openers = ["(", "( (", "{ ", "$(", "${a:-", '"$(', "$[", "cat <(", "case a in a) ", "if ", "[[ a =~ ( "]
    for command in [opener * count for opener in openers for count in (49, 4000)] + ["ls <<''", "ls <<'' <<\n"]:
        assert run(command).text.startswith("Refused"), command[:40]
    assert stand_ins.started() == []
    assert not run("ls " + "a[" * 4000).is_error
    assert not run("{ " * 50 + "ls; " + "} " * 50).is_error


WORDS = ["a", "-l", "*.rs", "'b c'", '"d e"', "f\\ g", "$HOME", '"${HOME}x"', "~", "'$(forbidden)'", '"\\`"', "é", "''"]
WORDS += ["forbidden", "a=b", "'\\'", '"\'"', "\\;", "a#b", "[m]ain.rs", '"*"', "$f", "a$", '"\\a"', "!", "'\n'"]
WORDS += ["{a,b}c", "'{a,b}'", "${f:-'a b'}", '"${f:-a "b" \\}}"', '"${v//[a$]/\\(}"', "${v%\\]}", "$((n + 1))"]
WORDS += ['"$v"', "${v:1:3}", '"${f:-<(forbidden)}"', '"${v#"$f"}"', "${#v}", "\\$\\(forbidden\\)", "${f:+é}", "$'\\t'"]
NOISE = ["'", '"', "\\", "`", "$", "$(", "${", "$'", "(", ")", "{ ", "}", ";", "&", "|", "\n", "\\\n", "#", " ", "\t"]
NOISE += ["<", ">", "<<", "&>", "<<E\n", "<<'E'\n", "\nE\n", "=", "PATH=. ", "eval ", "exec ", "./", " forbidden "]
NOISE += [";forbidden;", "\nforbidden\n", "$(forbidden)", "`forbidden`", "${f:=forbidden}", "<(forbidden)", " >out "]
NOISE += ["$((", "))", "{", ",", "[[ ", " ]]", "$v", " v ", "$((v))", "${!v}", "@P", "[", "]", "~", " -v ", "<<<", "<("]
# A value that starts a program wherever bash evaluates it.
PRELUDE = "v='a[$(forbidden)]'; n=1; "


def pieces_of_a_command(chance, joiners, depth=0):
    def inner():
        return pieces_of_a_command(chance, joiners, depth + 1)

    match chance.randrange(18) if depth < 2 else None:
        case 0 | 1 | 2:
            return [*inner(), chance.choice(joiners), *inner()]
        case 3:
            return ["{ ", *inner(), "; }"]
        case 4:
            return ["( cd src; ", *inner(), " )"]
        case 5:
            return ["if ", *inner(), "; then ", *inner(), "; else ", *inner(), "; fi"]
        case 6:
            return ["for f in ", chance.choice(WORDS), " b; do ", *inner(), "; done"]
        case 7:
            return ["ls ", *chance.choice([["$( ", *inner(), " )"], ['"${f:-$( ', *inner(), ' )}"']])]
        case 8 if depth == 0:
            return ["cat <<E\n$v '\" $( ", *inner(), " )\nE\nls"]
        case 9:
            return ["f=", chance.choice(WORDS), "; ", *inner()]
        case 10:
            return ["[[ ", chance.choice(WORDS[2:9]), chance.choice([" == ", " != "]), '"$v" ]] || ', *inner()]
        case 11:
            return ["case ", chance.choice(WORDS), " in a | -l) ls;; *) ", *inner(), ";; esac"]
    words = [piece for word in chance.sample(WORDS, chance.randrange(4)) for piece in (" ", word)]
    return [chance.choice(["ls", "cat", "'ls'", "c\\at"]), *words, chance.choice(["", "", " 2>&1", " <main.rs"])]


@pytest.mark.parametrize(("seed", "no_sandbox"), [(0, False), (1, False), (2, True)])
def test_nothing_outside_the_list_ever_starts(allowing, stand_ins, seed, no_sandbox):
    chance, before = random.Random(seed), stand_ins.files()
    run = allowing("ls", "cat", timeout=5, no_sandbox=no_sandbox)
    started, accepted = set(), 0
    for _ in range(600):
        pieces = pieces_of_a_command(chance, ["; ", " && ", " || ", " | ", "\n"])
        for _ in range(chance.randint(1, 2)):
            pieces.insert(chance.randrange(len(pieces) + 1), chance.choice(NOISE))
        command = PRELUDE + "".join(pieces)
        refused, now = run(command).text.startswith("Refused"), set(stand_ins.started())
        assert now <= (set() if refused else {"ls", "cat"}), command
        assert not no_sandbox or stand_ins.files() == before, command
        started, accepted = started | now, accepted + (not refused)
    assert started == {"ls", "cat"} and 50 < accepted < 550


def test_a_checked_command_means_what_it_meant_as_typed(allowing, stand_ins):
    chance, run = random.Random(0), allowing("ls", "cat")
    environment = {name: os.environ[name] for name in ("PATH", "HOME")}
    for _ in range(200):
        command = PRELUDE + "".join(pieces_of_a_command(chance, ["; ", " && ", " || ", "\n"]))
        typed = subprocess.run(["/bin/bash", "-c", command], cwd=stand_ins.work, env=environment, capture_output=True)
        checked = run(command).structured_content
        assert (checked["exit_code"], checked["stdout"]) == (typed.returncode, typed.stdout.decode()), command


@pytest.mark.parametrize("entry", ["cat main.rs", "cat -n ./main.rs", "cat --file=main.rs", "cat src/"])
def test_an_entry_that_names_a_file_is_allowed_only_where_the_server_is(allowing, stand_ins, entry):
    run = allowing(entry)
    assert f"`{entry}` is allowed only in the server's own directory" in run(f"cd src && {entry}").text
    assert "own directory" in run(entry, working_directory="src").text
    assert stand_ins.started() == []
    assert not run(entry).is_error


def test_other_entries_are_allowed_anywhere(allowing, stand_ins):
    absolute = f"grep {stand_ins.work}/main.rs"
    result = allowing("git src", "cat main.rs", "cat", absolute)(f"cd src && git src && cat main.rs && {absolute}")
    assert (result.is_error, stand_ins.started()) == (False, ["git", "cat", "grep"])
