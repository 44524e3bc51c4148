"""libferrule as a C programmer meets it: installed, and found through pkg-config."""

import re
import signal
import subprocess

import pytest

from support import PATIENCE, ROOT, Pipe, call, initialize, older, process, program, text_of
from support.native import STRICT, check_quickstart, code_blocks, compile_c, pkg_config, run, staged

QUICKSTART = ROOT / "examples/c/quickstart.c"
HEADER = (ROOT / "include/ferrule.h").read_text()


@pytest.fixture(scope="module", params=["shared", "static"])
def quickstart(request, tmp_path_factory):
    static = request.param == "static"
    built = compile_c(tmp_path_factory.mktemp("c"), QUICKSTART, static=static, flags=["-pedantic"])
    soname = "libferrule.so." + re.search(r"#define FERRULE_ABI_VERSION (\d+)", HEADER)[1]
    needed = re.findall(r"NEEDED.*\[(libferrule.*)\]", run(program("readelf"), "--dynamic", built))
    assert needed == ([] if static else [soname])
    return built


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_quickstart_serves_the_official_client(quickstart, transport):
    assert len(QUICKSTART.read_text().splitlines()) < 40
    check_quickstart([quickstart], transport)


@pytest.mark.parametrize(("compiler", "language", "standard"), [("cc", "c", "c99"), ("c++", "c++", "c++11")])
def test_the_header_is_clean_and_links(compiler, language, standard, tmp_path):
    source = '#include <ferrule.h>\nint main(void) { return !ferrule_server_new("a", FERRULE_JSON({"title": "A"})); }\n'
    options = [f"-std={standard}", "-pedantic", *STRICT, "-x", language, "-", *pkg_config("--cflags", "--libs")]
    run(program(compiler), *options, "-o", tmp_path / "program", input=source)
    run(tmp_path / "program", env={"LD_LIBRARY_PATH": staged("lib")})


def test_the_library_exports_what_the_header_declares_and_no_more():
    symbols = run(program("nm"), "--dynamic", "--defined-only", "--format=just-symbols", staged("lib/libferrule.so"))
    assert set(symbols.split()) == set(re.findall(r"^\w.*?\b(ferrule_\w+)\(", HEADER, re.M))


def test_the_c_tests_are_clean_under_valgrind(tmp_path):
    built = compile_c(tmp_path, *(ROOT / "tests/c").glob("*.c"), flags=["-g"])
    run(built)
    # What is "possibly" lost is the process-wide hash tables, which are held by pointers to their middles.
    leaks = ["--leak-check=full", "--errors-for-leak-kinds=definite,indirect", "--show-leak-kinds=definite,indirect"]
    run(program("valgrind"), "--quiet", "--error-exitcode=9", "--fair-sched=yes", *leaks, built)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The programs in the manual, by the name in their first line."""
    built = {}
    for source in code_blocks("c.md", "c"):
        name = re.match(r"// (\w+)\.c", source)[1]
        folder = tmp_path_factory.mktemp(name)
        (folder / "example.c").write_text(source)
        built[name] = compile_c(folder, folder / "example.c")
    assert list(built) == ["greet", "slow", "confirm", "loop"]
    return built


def test_the_manuals_first_example(examples):
    assert '"text":"Hello, Ada!"' in run(examples["greet"])


def test_the_manuals_deferred_example_overlaps_calls_and_stops_on_a_signal(examples):
    with process(examples["slow"]) as server:
        pipe = Pipe(server.stdin, server.stdout)
        pipe.send(call("count", {"to": 1_000_000}, id="long"))
        assert text_of(pipe.ask(call("count", {"to": 2}))) == "Done."
        server.send_signal(signal.SIGINT)
        assert pipe.receive()["id"] == "long"
        assert (server.wait(PATIENCE), b'"count" was cut short' in server.stderr.read()) == (1, True)


def test_the_manuals_question_example(examples):
    with process(examples["confirm"]) as server:
        pipe = Pipe(server.stdin, server.stdout)
        pipe.ask(initialize())
        question = pipe.ask(older("tools/call", name="purge"))
        answer = {"action": "accept", "content": {"sure": True}}
        assert text_of(pipe.ask({"jsonrpc": "2.0", "id": question["id"], "result": answer})) == "Emptied."


def test_the_manuals_loop_example(examples):
    with process(examples["loop"], stderr=subprocess.DEVNULL) as server:
        pipe = Pipe(server.stdin, server.stdout)
        assert text_of(pipe.ask(call("ping"))) == "pong"
        pipe.close()
        assert server.wait(PATIENCE) == 0
