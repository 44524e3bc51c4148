"""The manual's examples run as printed."""

import os
import re
import signal
import subprocess
import sys

import pytest

from support import PATIENCE, ROOT, Pipe, blocks, call, post, process, program, script, text_of


def test_the_curl_walk(tmp_path):
    program("curl"), program("jq")
    [source] = blocks("docs/protocol.md", "python")
    lines = "".join(blocks("docs/protocol.md", "console")).splitlines()
    commands = "\n".join(line[2:] for line in lines if line.startswith(("$ ", "> ")))
    printed = [line for line in lines if not line.startswith(("$ ", "> "))]
    # Only the port differs, since 8000 may be taken.
    with process(*script(tmp_path, source.replace("port=8000", "port=0"))) as server:
        url = server.stderr.readline().split()[-1].decode()
        walk = commands.replace("http://127.0.0.1:8000/mcp", url)
        assert subprocess.check_output(["bash", "-ec", walk], text=True, timeout=PATIENCE).splitlines() == printed


PYTHON_PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in [
            "python",
            "handlers",
            "context",
            "dependencies",
            "asking",
            "routes",
            "visibility",
            "migrating",
            "apps",
            "extensions",
        ]
    ),
]


@pytest.mark.parametrize("source", [source for page in PYTHON_PAGES for source in blocks(page, "python")], ids=len)
def test_python_examples_run(source):
    done = subprocess.run([sys.executable, "-c", source], input=b"", capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, b"")


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"


GUNICORN_APP = """
import os
from ferrule import Server

server = Server("desk")
server.register_tool(lambda: os.getpid(), name="pid")
application = print
"""
ANNOUNCEMENT = """
documented = post_worker_init

def post_worker_init(worker):
    documented(worker)
    print(f'["{worker.mcp.url}", {worker.pid}]', flush=True)
"""


def test_the_gunicorn_configuration_keeps_its_listener_through_a_reload(tmp_path):
    [hooks] = [block for block in blocks("docs/deploying.md", "python") if block.startswith("# gunicorn.conf.py")]
    (tmp_path / "app.py").write_text(GUNICORN_APP)
    (tmp_path / "gunicorn.conf.py").write_text(hooks.replace("8001", "0") + ANNOUNCEMENT)
    command = [sys.executable, "-m", "gunicorn", "--bind=127.0.0.1:0", "app"]
    with process(*command, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}, stderr=None) as master:
        started = Pipe(master.stdin, master.stdout)
        url, first = started.receive()
        assert text_of(post(url, call("pid")).json()) == str(first)
        master.send_signal(signal.SIGHUP)
        same_url, second = started.receive()
        assert same_url == url and second != first
        master.terminate()
        assert master.wait(PATIENCE) == 0
