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
