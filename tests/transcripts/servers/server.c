// The server that the transcripts expect, in C.
#include <ferrule.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define HANDLER(name) static void name(void *server __attribute__((unused)), ferrule_call call)
#define SURE                                                                                         \
    FERRULE_JSON({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": { \
        "type": "object", "properties": {"sure": {"type": "boolean"}}, "required": ["sure"]}}})

HANDLER(add) {
    int64_t a = 0, b = 10;
    char json[64];
    ferrule_arg_int(call, "a", &a);
    ferrule_arg_int(call, "b", &b);
    snprintf(json, sizeof json, "{\n  \"sum\": %" PRId64 "\n}", a + b);
    ferrule_reply_json(call, json);
}

HANDLER(echo) {
    const char *text;
    size_t length;
    puts("This must not reach the wire.");
    fflush(stdout);
    if (!ferrule_arg_string(call, "text", &text, &length)) ferrule_reply_text_n(call, text, length);
}

HANDLER(whole) {
    ferrule_reply_result(call, FERRULE_JSON({
        "content": [{"type": "text", "text": "A sound:"}, {"type": "audio", "data": "AAEC", "mimeType": "audio/wav"}],
        "structuredContent": {"loud": false}, "_meta": {"acme/cost": 3}}));
}

HANDLER(nothing) { ferrule_reply_empty(call); }
HANDLER(refuse) { ferrule_reply_error(call, "Not today."); }
HANDLER(crash) { (void)call; }

HANDLER(count) {
    ferrule_progress(call, 1, 2, "one");
    ferrule_log(call, "debug", "quiet");
    ferrule_log(call, "warning", "loud");
    ferrule_progress(call, 2, 0, NULL);
    ferrule_reply_text(call, "counted");
}

HANDLER(give_up) {
    ferrule_notify_resource_updated(server, "note://today");
    ferrule_reply_empty(call);
}

HANDLER(hang) {
    ferrule_defer(call);
    ferrule_on_cancel(call, give_up, server, NULL);
    ferrule_progress(call, 0, 0, NULL);
}

HANDLER(confirm) {
    bool sure = false;
    const char *state;
    if (ferrule_info_string(call, "requestState", &state, NULL)) {
        ferrule_reply_result(call, "{\"inputRequests\": {\"check\": " SURE "}, \"requestState\": \"kept\"}");
        return;
    }
    ferrule_info_bool(call, "/inputResponses/check/content/sure", &sure);
    ferrule_reply_text(call, sure ? state : "no");
}

HANDLER(resume) {
    const char *action;
    if (!ferrule_info_string(call, "/answer/action", &action, NULL)) ferrule_reply_text(call, action);
}

HANDLER(ask) { ferrule_ask(call, SURE, resume, NULL, NULL); }

HANDLER(client) {
    const char *name = "unknown";
    ferrule_info_string(call, "/clientInfo/name", &name, NULL);
    ferrule_reply_text(call, name);
}

HANDLER(shrink) {
    ferrule_remove_tool(server, "nothing");
    ferrule_reply_empty(call);
}

HANDLER(note) { ferrule_reply_text(call, "Buy milk."); }
HANDLER(logo) { ferrule_reply_bytes(call, "\x00\xff", 2); }

HANDLER(ticket) {
    const char *id = "", *arguments = NULL;
    ferrule_arg_string(call, "id", &id, NULL);
    ferrule_arg_json(call, "", &arguments);
    strcmp(id, "0") ? ferrule_reply_json(call, arguments) : ferrule_reply_empty(call);
}

HANDLER(greet) {
    const char *name = "";
    char text[128];
    ferrule_arg_string(call, "name", &name, NULL);
    snprintf(text, sizeof text, "Greet %s.", name);
    ferrule_reply_text(call, text);
}

HANDLER(complete) {
    const char *typed = "";
    ferrule_arg_string(call, "/argument/value", &typed, NULL);
    ferrule_reply_json(call, strcmp(typed, "A") ? "[]" : FERRULE_JSON(["Ada", "Alan"]));
}

int main(void) {
    ferrule_server *server = ferrule_server_new("transcript", FERRULE_JSON({"version": "1", "instructions": "Be brief."}));
    const struct {
        ferrule_status (*add)(const ferrule_server *, const char *, ferrule_callback, void *, ferrule_release);
        ferrule_callback callback;
        const char *definition;
    } offers[] = {
        {ferrule_add_tool, add, FERRULE_JSON({
            "name": "add", "description": "Adds.", "annotations": {"readOnlyHint": true},
            "inputSchema": {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
                            "required": ["a"], "additionalProperties": false},
            "outputSchema": {"type": "object", "properties": {"sum": {"type": "integer", "maximum": 100}}}})},
        {ferrule_add_tool, echo, FERRULE_JSON({"name": "echo", "inputSchema": {"type": "object"}})},
        {ferrule_add_tool, whole, FERRULE_JSON({"name": "whole"})},
        {ferrule_add_tool, nothing, FERRULE_JSON({"name": "nothing"})},
        {ferrule_add_tool, refuse, FERRULE_JSON({"name": "refuse"})},
        {ferrule_add_tool, crash, FERRULE_JSON({"name": "crash"})},
        {ferrule_add_tool, count, FERRULE_JSON({"name": "count"})},
        {ferrule_add_tool, hang, FERRULE_JSON({"name": "hang"})},
        {ferrule_add_tool, confirm, FERRULE_JSON({"name": "confirm"})},
        {ferrule_add_tool, ask, FERRULE_JSON({"name": "ask"})},
        {ferrule_add_tool, client, FERRULE_JSON({"name": "client"})},
        {ferrule_add_tool, shrink, FERRULE_JSON({"name": "shrink"})},
        {ferrule_add_resource, note, FERRULE_JSON({"uri": "note://today", "name": "note"})},
        {ferrule_add_resource, logo, FERRULE_JSON({"uri": "note://logo", "name": "logo", "mimeType": "image/png"})},
        {ferrule_add_resource, ticket, FERRULE_JSON({"uri": "ticket://{id}", "name": "ticket"})},
        {ferrule_add_prompt, greet, FERRULE_JSON({"name": "greet", "arguments": [{"name": "name", "required": true}]})},
    };
    ferrule_status status = ferrule_set_completion(server, complete, NULL, NULL);
    for (size_t n = 0; !status && n < sizeof offers / sizeof *offers; n++)
        status = offers[n].add(server, offers[n].definition, offers[n].callback, server, NULL);
    if (!status) status = ferrule_start_stdio(server);
    if (!status) status = ferrule_run(server);
    if (status) fprintf(stderr, "%s\n", ferrule_last_error());
    ferrule_server_free(server);
    return status;
}
