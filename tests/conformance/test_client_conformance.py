"""The official suite's client scenarios, apart from interactive OAuth."""

import sys

import pytest

from support import ROOT, suite

SCENARIOS = {
    "2026-07-28": [
        "tools_call",
        "request-metadata",
        "sep-2322-client-request-state",
        "http-standard-headers",
        "http-custom-headers",
        "http-invalid-tool-headers",
        "json-schema-ref-no-deref",
        "json-schema-2020-12-preservation",
    ],
    "2025-11-25": ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"],
}


@pytest.mark.parametrize(("revision", "scenario"), [(key, name) for key, names in SCENARIOS.items() for name in names])
def test_scenario_passes_without_warnings(revision, scenario, tmp_path):
    command = f"{sys.executable} {ROOT}/python-tests/conformance/client.py"
    results = suite.run(tmp_path, "client", "--command", command, "--scenario", scenario, "--spec-version", revision)
    assert "Traceback" not in next(tmp_path.rglob("stderr.txt")).read_text()
    suite.assert_clean(results, [scenario])


@pytest.mark.parametrize("check", ["no-prefetch", "verify-digest", "verify-size", "verify-frontmatter"])
def test_skills_scenario_is_scored_and_passes(check, tmp_path):
    command = f"{sys.executable} {ROOT}/python-tests/conformance/client.py"
    [checks] = suite.run(tmp_path, "client", "--command", command, "--scenario", f"sep-2640-client-{check}").values()
    assert "Traceback" not in next(tmp_path.rglob("stderr.txt")).read_text()
    assert [check["status"] for check in checks] == ["SUCCESS"]
