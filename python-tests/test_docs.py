"""The manual's examples run as printed."""

import re
import subprocess
import sys

import pytest

from support import PATIENCE, ROOT, process, program, script


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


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


@pytest.mark.parametrize("source", blocks("README.md", "python") + blocks("docs/python.md", "python"), ids=len)
def test_python_examples_run(source):
    done = subprocess.run([sys.executable, "-c", source], input=b"", capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, b"")


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
