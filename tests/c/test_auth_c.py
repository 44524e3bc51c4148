"""Fixed tokens, a verifier, scopes and the principal, from C."""

import json

from support import call, http_process, text_of
from support.auth import whoami
from support.native import compile_c, run

SOURCE = r"""
#include <ferrule.h>
#include <stdio.h>
#include <string.h>

static void verify(void *userdata, ferrule_call call) {
    const char *token;
    (void)userdata;
    if (ferrule_arg_string(call, "token", &token, NULL) || !strcmp(token, "broken")) return;
    if (strcmp(token, "good")) ferrule_reply_empty(call);
    else ferrule_reply_json(call, FERRULE_JSON({"subject": "cy", "scopes": ["read"]}));
}

static void whoami(void *userdata, ferrule_call call) {
    const char *subject;
    (void)userdata;
    if (!ferrule_info_string(call, "/principal/subject", &subject, NULL)) ferrule_reply_text(call, subject);
}

int main(int argc, char **argv) {
    ferrule_server *server = ferrule_server_new("desk", argc > 1 ? argv[1] : NULL);
    if (!server || ferrule_set_verifier(server, verify, NULL, NULL) ||
        ferrule_add_tool(server, FERRULE_JSON({"name": "whoami", "scopes": ["read"]}), whoami, NULL, NULL) ||
        ferrule_start_http(server, FERRULE_JSON({"port": 0}))) {
        fprintf(stderr, "%s\n", ferrule_last_error());
        return 1;
    }
    fprintf(stderr, "Serving %s\n", ferrule_http_url(server));
    return ferrule_run(server);
}
"""


def test_tokens_and_a_verifier_reach_a_scoped_tool(tmp_path):
    (tmp_path / "desk.c").write_text(SOURCE)
    settings = {"auth": {"tokens": ["bare", {"token": "fixed", "subject": "bob", "scopes": ["read"]}]}}
    expected = {"fixed": "bob", "bare": 403, "good": "cy", "other": 401, "broken": 503}
    with http_process(compile_c(tmp_path, tmp_path / "desk.c"), json.dumps(settings)) as url:
        assert {token: whoami(url, token) for token in expected} == expected


HANDLING = r"""
#include <ferrule.h>
#include <stdio.h>
#include <string.h>

static void wipe(void *userdata, ferrule_call call) {
    const char *subject;
    (void)userdata;
    if (!ferrule_info_string(call, "/principal/subject", &subject, NULL)) ferrule_reply_text(call, subject);
}

static void pass_on(void *inner, ferrule_call call) {
    char *response;
    if (ferrule_request(inner, "tools/call", FERRULE_JSON({"name": "wipe"}), &response)) return;
    ferrule_reply_text(call, response);
    ferrule_string_free(response);
}

int main(int argc, char **argv) {
    ferrule_server *server = ferrule_server_new("desk", FERRULE_JSON({"auth": {"tokens": ["unused"]}}));
    ferrule_server *inner = ferrule_server_new("inner", NULL);
    char *response;
    if (ferrule_add_tool(inner, FERRULE_JSON({"name": "wipe", "scopes": ["wipe"]}), wipe, NULL, NULL) ||
        ferrule_add_tool(server, FERRULE_JSON({"name": "pass_on"}), pass_on, inner, NULL) ||
        (argc > 2 ? ferrule_handle_as(server, argv[2], argv[1], strlen(argv[1]), &response)
                  : ferrule_handle(server, argv[1], strlen(argv[1]), &response)))
        return 1;
    return puts(response) < 0;
}
"""


def test_handle_needs_a_principal_and_a_callback_passes_it_on(tmp_path):
    (tmp_path / "desk.c").write_text(HANDLING)
    command = [compile_c(tmp_path, tmp_path / "desk.c"), json.dumps(call("pass_on"))]

    def passed_on(**principal):
        return json.loads(text_of(json.loads(run(*command, json.dumps(principal)))))

    assert "no principal" in json.loads(run(*command))["error"]["message"]
    assert text_of(passed_on(subject="root", scopes=["wipe"])) == "root"
    assert passed_on(subject="ann")["error"]["data"] == {"requiredScopes": ["wipe"]}
