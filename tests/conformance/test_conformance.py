"""The official suite, for both eras, against one endpoint."""

import sys

import pytest

from support import ROOT, http_process, suite


@pytest.fixture(scope="module")
def url():
    with http_process(sys.executable, ROOT / "python-tests/conformance/server.py") as url:
        yield url


@pytest.mark.parametrize(("revision", "count"), [("2026-07-28", 37), ("2025-11-25", 30)])
def test_required_scenarios_pass_without_warnings(url, revision, count, tmp_path):
    assert len(suite.required_of_servers(revision)) == count
    suite.check_server(url, revision, tmp_path)


@pytest.mark.parametrize("part", ["directory", "enumeration", "manifest"])
def test_every_check_of_skills_is_scored_and_passes(url, part, tmp_path):
    [checks] = suite.run(tmp_path, "server", "--url", url, "--scenario", f"sep-2640-skills-{part}").values()
    assert checks and [check for check in checks if check["status"] != "SUCCESS"] == []


def test_a_client_comes_back_to_a_stream_that_was_closed(url, tmp_path):
    [checks] = suite.run(tmp_path, "server", "--url", url, "--scenario", "server-sse-polling").values()
    scored = {check["id"]: check["status"] for check in checks if check["status"] != "INFO"}
    wanted = ["server-sse-priming-event", "server-sse-retry-field", "server-sse-disconnect-resume"]
    assert scored.items() >= dict.fromkeys(wanted, "SUCCESS").items()
    assert set(scored.values()) == {"SUCCESS"}
