"""Compression makes output shorter, and never hides what went wrong."""

import random
import re

import pytest
from replay import Run, corpus, plain

CORPUS = {run.name: run for run in corpus()}


def compressed(command, stdout, exit_code=0, **options):
    return Run("", command, exit_code, stdout).replay(compress=True, **options).structured_content["stdout"]


def numbered(template, count):
    return [template.format(number) + "\n" for number in range(count)]


@pytest.mark.parametrize("run", CORPUS.values(), ids=CORPUS)
def test_real_output_keeps_its_status_errors_and_summaries(run):
    result = run.replay(compress=True)
    data = result.structured_content
    assert (data["exit_code"], result.is_error) == (run.exit_code, run.exit_code != 0)
    assert result.text.startswith(f"Exit code {run.exit_code}\n")

    shown, whole = plain(data["stdout"] + data["stderr"]), plain(run.stdout + run.stderr)
    assert run.lines_that_matter() or run.exit_code == 0
    assert [line for line in run.lines_that_matter() if line not in shown] == []
    added = "\n".join(line for line in plain(result.text).splitlines() if line not in whole)
    assert run.exit_code == 0 or not re.search(r"(?i)\b(ok|success\w*|pass(ed|ing)|done|clean)\b", added)

    changed = [name for name in ("stdout", "stderr") if data[name] != getattr(run, name)]
    assert [link.name for link in result.content[1:]] == changed


@pytest.mark.parametrize(
    "name",
    "git-clone cargo-test-pass pytest-verbose-fail npm-test-pass npm-ls pip-install make-pass find-files".split(),  # noqa: SIM905
)
def test_routine_output_shrinks_by_half(name):
    data = CORPUS[name].replay(compress=True).structured_content
    assert len(data["stdout"] + data["stderr"]) < len(CORPUS[name].stdout + CORPUS[name].stderr) / 2


def test_one_error_on_line_61_of_200():
    lines = numbered("gcc -O2 -c part{}.c", 199)
    lines.insert(60, "part59.c:3:1: error: expected ';'\n")
    assert compressed("make -k", "".join(lines), 2) == (
        "[197 lines omitted here and below: build steps]\n"
        "gcc -O2 -c part59.c\npart59.c:3:1: error: expected ';'\ngcc -O2 -c part198.c\n"
    )


@pytest.mark.parametrize("command", ["cargo test", "cargo +nightly test 2>&1", "A=1 ./cargo test && cd .", "make"])
def test_a_failure_after_120_passes(command):
    ending = "test last ... FAILED\na line that no filter knows\ntest result: FAILED. 120 passed; 1 failed\n"
    output = "".join(numbered("test case_{} ... ok", 120)) + ending
    assert compressed(command, output, 101) == "[120 lines omitted: individual tests]\n" + ending


def test_a_filter_leaves_other_programs_alone():
    output = "".join(numbered("test case_{} ... ok", 120))
    assert compressed("mytool cargo test", output) == output
    table = "".join(numbered("{:3} | a row that the program printed", 30))
    assert compressed("cargo run", table) == table


def test_warnings_keep_their_excerpts_when_the_build_fails():
    warning = "a.c:1:5: warning: unused variable\n    1 | int unused_variable_with_a_long_name;\n      |     ^~~~\n"
    assert "unused_variable_with" not in compressed("gcc a.c", warning * 9)
    assert compressed("gcc a.c", warning * 9, 1) == warning * 9
    # As when a pipe hides the status.
    assert compressed("gcc a.c", warning * 9 + "ld: error: no main\n").startswith(warning * 9)


@pytest.mark.parametrize(
    "command",
    [
        "cat file",
        "git diff",
        "git -C . show HEAD",
        "git log -p",
        "git log --unified=3",
        "sed -n 1,99p file",
        "head file",
    ],
)
def test_a_file_keeps_every_line(command):
    text = "the same line again\n" * 9 + "\n\n\n\nold\rmac\r\n" + "".join(numbered("test case_{} ... ok", 200))
    assert compressed(command, text) == text


def test_a_file_keeps_every_line_beside_a_filtered_command(shell, stand_ins):
    (stand_ins.bin / "cat").write_text("#!/bin/sh\nexec /bin/cat work/notes\n")
    stand_ins.add(stand_ins.bin / "cargo", "cargo")
    text = "".join(numbered("test case_{} ... ok", 50))
    (stand_ins.work / "notes").write_text(text)
    run = shell(allow_all=True, compress=True)
    assert run("cargo test; cat notes").structured_content["stdout"].endswith(text)
    assert "50 lines omitted" in run("cargo test | cat").text
    assert run("cargo test | cat", compress=False).structured_content["stdout"] == text


@pytest.mark.parametrize("name", ["git-log", "git-log-stat", "git-diff", "git-status"])
def test_git_keeps_hashes_file_names_and_subjects(name):
    run = CORPUS[name]
    facts = re.findall(r"\b[0-9a-f]{7,40}\b|\S+/\S+\.\w+|(?<=\+0000\n\n    ).*", run.stdout)
    shown = run.replay(compress=True).text
    assert len(facts) > 5 and [fact for fact in facts if fact not in shown] == []


@pytest.mark.parametrize("name", ["find-sources", "find-files", "grep-recursive", "grep-few"])
def test_a_listing_accounts_for_every_line(name):
    def squeezed(line):
        return "".join(line.split())

    rebuilt, omitted, heading = set(), 0, ""
    for line in CORPUS[name].replay(compress=True).structured_content["stdout"].splitlines():
        if count := re.fullmatch(r" \[(\d+) more omitted\]", line):
            omitted += int(count[1])
        elif line.startswith(" "):
            rebuilt.add(squeezed(heading + line))
        else:
            heading = line
            rebuilt.add(squeezed(line))
    whole = CORPUS[name].stdout.splitlines()
    assert sum(squeezed(line) not in rebuilt for line in whole) == omitted
    assert omitted == 0 or len(whole) > 100


def test_the_general_stages():
    assert compressed("tool", "\x1b[1;31mred\x1b[0m \x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\\n") == "red link\n"
    assert compressed("tool", "10%\r50%\rerror: disk full\r100%\r\nnext\r\n") == "error: disk full\n100%\nnext\n"
    assert compressed("tool", "waiting\n" * 50 + "end") == "waiting\n[repeated 49 more times]\nend"


def test_errors_survive_in_the_middle_of_output_that_is_still_too_long():
    chance = random.Random(0)
    for command in ["tool", "make", "cargo build", "pytest", "npm test", "pip install a", "find .", "grep -r a ."]:
        lines = numbered("src/step {} é", 3000) + numbered("   Compiling crate{} v1.0.0", 500)
        errors = ["x.c:1: error: é\n", "FAILED a.py::b\n", "  ✓ then TypeError: no\n", "src/a.c:1:fatal: no\n"]
        for error in errors:
            lines.insert(chance.randrange(len(lines)), error)
        shown = compressed(command, "".join(lines), 1, max_output_bytes=2048)
        assert len(shown.encode()) <= 2048
        assert [error for error in errors if error not in shown] == []


@pytest.mark.parametrize(("style", "fields"), [("short", ""), ("fuller", "AuthorDate: now\nCommit:     A <a@b>\n")])
def test_git_log_keeps_subjects_in_any_format(style, fields):
    log = "".join(numbered("commit abcdef{0}\nAuthor: A <a@b>\n" + fields + "\n    Subject {0}\n\n", 40))
    assert re.findall(r"Subject (\d+)", compressed(f"git log --pretty={style}", log)) == [str(n) for n in range(40)]


def test_a_long_git_log_loses_only_its_bodies():
    log = "".join(numbered("commit abcdef{0}\nAuthor: A <a@b>\nDate:   now\n\n    Subject {0}\n\n    Body\n\n", 40))
    shown = compressed("git log", log)
    assert (shown.count("Subject"), shown.count("Body")) == (40, 0)


def test_errors_in_plain_words_survive_the_cut():
    errors = [
        "cp: cannot create regular file 'x': Permission denied\n",
        "/bin/sh: 1: protoc: not found\n",
        "CMake Error at CMakeLists.txt:3 (find_package):\n",
        "AssertionError\n",
        "ld: cannot find -lfoo\n",
        "  3:1  error  x is not defined  no-undef\n",
        "E: Unable to locate package a\n",
    ]
    steps = "".join(numbered("step {} of the build compiles src/error.c", 1500))
    shown = compressed("tool", steps + "".join(errors) + steps, 1)
    assert f"omitted ...]\n{''.join(errors)}[... those omitted lines look like errors; there may be others" in shown


def test_doubtful_lines_do_not_crowd_out_an_error():
    doubtful = "".join(numbered("header {} not found", 3000))
    assert "a.c:1: error: no\n" in compressed("tool", f"{doubtful}a.c:1: error: no\n{doubtful}", 1)


@pytest.mark.parametrize("source", ["tr '\\0' x </dev/zero", "seq 9000000"])
def test_the_count_of_omitted_bytes_includes_those_never_kept(shell, source):
    shown = shell(allow_all=True, compress=True)(f"{source} | head -c 6000000").structured_content["stdout"]
    head, dropped, tail = re.split(r"\[\.\.\. (\d+) bytes omitted \.\.\.\]\n", shown)
    assert len(head.replace("x\n", "x")) + int(dropped) + len(tail) == 6_000_000
