"""Metrics and the audit line, from C."""

import json

from support import call, post, process
from support.auth import bearer
from support.native import compile_c

SOURCE = r"""
#include <ferrule.h>
#include <stdio.h>

static void metrics(void *server, ferrule_call call) {
    char *text;
    if (ferrule_metrics(server, &text)) return;
    ferrule_reply_text(call, text);
    ferrule_string_free(text);
}

int main(void) {
    ferrule_server *server = ferrule_server_new(
        "desk", FERRULE_JSON({"audit": true, "auth": {"tokens": [{"token": "secret", "subject": "bob"}]}}));
    if (!server || ferrule_add_tool(server, FERRULE_JSON({"name": "metrics"}), metrics, server, NULL) ||
        ferrule_start_http(server, FERRULE_JSON({"port": 0, "metrics_path": "/metrics"}))) {
        fprintf(stderr, "%s\n", ferrule_last_error());
        return 1;
    }
    fprintf(stderr, "%s\n", ferrule_http_url(server));
    return ferrule_run(server);
}
"""


def test_a_call_shows_in_the_metrics_and_the_audit_line(tmp_path):
    (tmp_path / "desk.c").write_text(SOURCE)
    with process(compile_c(tmp_path, tmp_path / "desk.c")) as child:
        url = child.stderr.readline().decode().strip()
        text = post(url, call("metrics"), bearer("secret")).json()["result"]["content"][0]["text"]
        assert 'ferrule_limit_used{limit="max_calls_in_flight"} 1\n' in text
        line = json.loads(child.stderr.readline().removeprefix(b"ferrule: "))
        assert (line["name"], line["subject"], line["outcome"]) == ("metrics", "bob", "ok")
        served = post(url.replace("/mcp", "/metrics"), None, bearer("secret"), "GET").body()
        assert b'ferrule_calls_total{kind="tool",name="metrics",outcome="ok"} 1\n' in served
