"""Compression makes output shorter, and never hides what went wrong."""

import json
import random
import re

import pytest
from replay import Run, corpus, plain, ungrouped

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

    shown, whole = plain(ungrouped(data["stdout"] + data["stderr"])), plain(run.stdout + run.stderr)
    assert run.lines_that_matter() or run.exit_code == 0
    assert [line for line in run.lines_that_matter() if line not in shown] == []
    added = "\n".join(line for line in plain(result.text).splitlines() if line not in whole)
    assert run.exit_code == 0 or not re.search(r"(?i)\b(ok|success\w*|pass(ed|ing)|done|clean)\b", added)

    colourless = {name: re.sub(r"\x1b\[[\d;]*[mK]", "", getattr(run, name)) for name in ("stdout", "stderr")}
    changed = [name for name, text in colourless.items() if data[name] != text]
    assert len(result.text) <= len(run.replay().text)
    assert [link.name for link in result.content[1:]] == changed


@pytest.mark.parametrize(
    "name",
    "git-clone cargo-test-pass pytest-verbose-fail npm-test-pass npm-ls pip-install make-pass".split(),  # noqa: SIM905
)
def test_routine_output_shrinks_by_half(name):
    data = CORPUS[name].replay(compress=True).structured_content
    assert len(data["stdout"] + data["stderr"]) < len(CORPUS[name].stdout + CORPUS[name].stderr) / 2


@pytest.mark.parametrize("run", list(corpus("held_out")), ids=lambda run: run.name)
def test_output_that_no_filter_was_written_for_never_grows(run):
    assert len(run.replay(compress=True).text) <= len(run.replay().text)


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


@pytest.mark.parametrize("command", ["make -n all", "make -C src -Bn", "make all --dry-run", "make -np"])
def test_a_dry_run_keeps_its_commands(command):
    output = "".join(numbered("gcc -O2 -c part{}.c", 40)) + "echo built\n"
    assert compressed(command, output) == output


@pytest.mark.parametrize(("command", "line"), [("make", "gcc -c part{}.c"), ("cargo test", "test case_{} ... ok")])
def test_no_filter_leaves_only_a_count(command, line):
    lines = numbered(line, 40)
    marker, last = compressed(command, "".join(lines)).splitlines(keepends=True)
    assert marker.startswith("[39 lines omitted") and last == lines[-1]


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
    assert "49 lines omitted" in run("cargo test | cat").text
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
    assert omitted == 0


def test_the_general_stages():
    assert compressed("tool", "\x1b[1;31mred\x1b[0m \x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\\n") == "red link\n"
    assert compressed("tool", "10%\r" * 50 + "error: disk full\r100%\r\nnext\r\n") == "error: disk full\n100%\nnext\n"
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


def test_git_log_loses_its_bodies_only_for_want_of_room_and_never_in_a_search():
    commit = "commit abcdef{0}\nAuthor: A <a@b>\nDate:   now\n\n    Subject {0}\n\n    Body of a message\n\n"
    log = "".join(numbered(commit, 40))
    assert compressed("git log", log).count("Body") == 40
    shown = compressed("git log", log, max_output_bytes=1500)
    assert (shown.count("Subject"), shown.count("Body")) == (40, 0)
    assert "Body" in compressed("git log --grep message", log, max_output_bytes=1500)


def test_matches_are_dropped_only_once_the_limit_is_used_up():
    matches = "".join(numbered("src/main.c:{}:short", 101))
    assert compressed("grep -rn short .", matches).count("short") == 101
    shown = compressed("grep -rn short .", matches + matches.replace("main", "other"), max_output_bytes=1024)
    assert 990 < len(shown) <= 1024 and shown.count("more omitted") == 2


@pytest.mark.parametrize("command", ["tool", "npm ls --json", "cargo metadata", "pip install --report - a"])
def test_json_stays_json(command):
    data = {"rows": [0] * 50 + [{"text": 'a  "b" \\', "empty": ""}] * 20}
    shown = compressed(command, json.dumps(data, indent=2))
    assert json.loads(shown) == data and "\n " not in shown
    assert compressed(command, '{"a":1}\n' * 50) == '{"a":1}\n' * 50


@pytest.mark.parametrize("output", ["\x1b[1ma\x1b[0m\n", "a\r\nb\r\n", "1%\r2%\n", "the same line again\n" * 3])
def test_a_result_never_grows(output):
    run = Run("", "tool", 0, output)
    result = run.replay(compress=True)
    assert len(result.content) == 1 and len(result.text) <= len(run.replay().text)


FRAMES = "".join(numbered('  File "app.py", line {0}, in step\n    step({0})', 12))
FAILURES = {
    "python": f"Traceback (most recent call last):\n{FRAMES}KeyError: 'name'\n",
    "pytest": "    def test_it():\n>       assert total([1]) == 2\nE       assert 1 == 2\n\na.py:4: AssertionError\n",
    "cargo": "thread 'total' panicked at src/lib.rs:9:5:\nassertion `left == right`\n  left: 1\n right: 2\n",
    "go": "    sum_test.go:9: got 1, want 2\n--- FAIL: TestSum (0.00s)\n",
    "tap": "not ok 7 - total\n#   at t/a.t line 9.\n#          got: '1'\n#     expected: '2'\n",
    "java": "java.lang.IllegalStateException\n" + "".join(numbered("\tat App.f(App.java:{})", 9)),
}


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
def test_the_lines_around_an_error_survive_in_a_long_log(failure, compress):
    log = "".join(numbered("request {} served", 5000))
    result = Run("", "tool", 1, log + failure + log).replay(compress=compress, max_output_bytes=4096)
    shown = result.structured_content["stdout"]
    assert failure in shown and 3800 < len(shown) <= 4096
    parts = re.split(r"\[\.\.\. (\d+) bytes omitted \.\.\.\]\n", shown)
    assert sum(map(len, parts[::2])) + sum(map(int, parts[1::2])) == len(log + failure + log)


# For each command: lines that it prints many of, what stands for them, and an ending that must stay.
ROUTINE = {
    "go test -v": ("=== RUN   TestA\n--- PASS: TestA{} (0.00s)", "omitted", "=== RUN   TestB\n    b.go:9: got 1\n"),
    "python3 -m unittest -v": ("test_{} (tests.Case) ... ok", "omitted", "test_b (tests.Case) ... FAIL\n"),
    "prove -v t": ("ok {} - works", "omitted", "not ok 61 - total\n#          got: '1'\n"),
    "mvn -B test": ("[INFO] Downloading from central: {}.pom", "omitted", "[ERROR] A.java:[3,1] no\n"),
    "npx tsc": ("src/app.ts({},1): error TS2304: No 'x'.", "src/app.ts\n (0,1): error TS2304", "Found 60 errors\n"),
    "npx eslint .": ("  {}:1   error    Unexpected var        no-var", " 9:1 error Unexpected var no-var\n", "✖ 60\n"),
    "mypy .": ("src/app.py:{}: error: Missing return  [return]", "src/app.py:\n 0: error: Missing", "Found 60\n"),
    "ruff check": ("F401\n --> a.py:{}:8\n  |\n1 | import re\n2 | import os\n  |        ^^\n  |", "8\n2 | im", "60\n"),
}


@pytest.mark.parametrize("command", ROUTINE)
def test_each_program_has_its_filter(command):
    routine, stand_in, needed = ROUTINE[command]
    output = "".join(numbered(routine, 60)) + needed
    shown = compressed(command, output, 1)
    assert stand_in in shown and shown.endswith(needed) and len(shown) < 0.85 * len(output)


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
    assert "".join(errors) in shown


def test_doubtful_lines_do_not_crowd_out_an_error():
    doubtful = "".join(numbered("header {} not found", 3000))
    assert "a.c:1: error: no\n" in compressed("tool", f"{doubtful}a.c:1: error: no\n{doubtful}", 1)


@pytest.mark.parametrize("source", ["tr '\\0' x </dev/zero", "seq 9000000"])
def test_the_count_of_omitted_bytes_includes_those_never_kept(shell, source):
    shown = shell(allow_all=True, compress=True)(f"{source} | head -c 6000000").structured_content["stdout"]
    head, dropped, tail = re.split(r"\[\.\.\. (\d+) bytes omitted \.\.\.\]\n", shown)
    assert len(head.replace("x\n", "x")) + int(dropped) + len(tail) == 6_000_000
