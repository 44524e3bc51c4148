"""The example app in Chromium, under the official bridge."""

import json
import subprocess
import sys

from ferrule import Client
from support import ROOT, http_process, node, program


def test_the_page_shows_the_result_and_calls_a_tool_back(tmp_path):
    with http_process(sys.executable, ROOT / "examples/python/app/server.py") as url:
        # To renew docs/app.png, copy the screenshot from here.
        command = [node(), ROOT / "python-tests/node/app.js", program("chromium"), url, tmp_path / "app.png"]
        seen = json.loads(subprocess.check_output(command, timeout=100))
        with Client(url) as client:
            days = client.call_tool("history", {"queue": "Shipping"}).structured_content["result"]
    assert seen == {
        "extensions": {"io.modelcontextprotocol/ui": {}},
        "hidden": ["history"],
        "isApp": True,
        "meta": {"ui": {"prefersBorder": True}},
        "queues": ["Billing", "Shipping", "Returns", "Accounts"],
        "bars": days,
        "errors": [],
    }
