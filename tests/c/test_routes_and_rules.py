"""Routes and rules of visibility, from C."""

from support import call, http_process, post, request
from support.native import compile_c

SOURCE = r"""
#include <ferrule.h>
#include <stdio.h>

static void untagged(void *userdata, ferrule_call call) {
    const char *tag;
    (void)userdata;
    ferrule_reply_json(call, ferrule_arg_string(call, "/tags/0", &tag, NULL) ? "true" : "false");
}

static void order(void *userdata, ferrule_call call) {
    const char *id;
    (void)userdata;
    if (!ferrule_arg_string(call, "/variables/id", &id, NULL)) ferrule_reply_text(call, id);
}

static void busy(void *userdata, ferrule_call call) {
    (void)userdata;
    ferrule_reply_result(call, FERRULE_JSON({"status": 503, "headers": [["retry-after", 5]], "json": [1]}));
}

int main(void) {
    ferrule_server *server = ferrule_server_new("desk", NULL), *part = ferrule_server_new("part", NULL);
    if (ferrule_add_tool(part, FERRULE_JSON({"name": "old"}), busy, NULL, NULL) ||
        ferrule_add_tool(part, FERRULE_JSON({"name": "new", "tags": ["beta"]}), busy, NULL, NULL) ||
        ferrule_add_visibility_rule(part, untagged, NULL, NULL) ||
        ferrule_add_route(part, FERRULE_JSON({"path": "/orders/{id}"}), order, NULL, NULL) ||
        ferrule_add_route(server, FERRULE_JSON({"path": "/busy", "methods": ["POST"]}), busy, NULL, NULL) ||
        ferrule_include(server, part, "part") || ferrule_start_http(server, FERRULE_JSON({"port": 0}))) {
        fprintf(stderr, "%s\n", ferrule_last_error());
        return 1;
    }
    fprintf(stderr, "Serving %s\n", ferrule_http_url(server));
    return ferrule_run(server);
}
"""


def test_routes_and_rules_are_callbacks(tmp_path):
    (tmp_path / "desk.c").write_text(SOURCE)
    with http_process(compile_c(tmp_path, tmp_path / "desk.c")) as url:
        assert [tool["name"] for tool in post(url, request("tools/list")).json()["result"]["tools"]] == ["part_old"]
        assert "Unknown tool" in post(url, call("part_new")).json()["error"]["message"]
        assert post(url.replace("/mcp", "/orders/7"), method="GET").body() == b"7"
        reply = post(url.replace("/mcp", "/busy"))
        assert (reply.status, reply.headers["retry-after"], reply.json()) == (503, "5", [1])
