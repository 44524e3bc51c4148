// A server with add(a, b), on stdio; --port N serves HTTP.
#include <ferrule.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *ADD = FERRULE_JSON({
    "name": "add", "description": "Add two integers.",
    "inputSchema": {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
                    "required": ["a", "b"], "additionalProperties": false}});

static void add(void *userdata, ferrule_call call) {
    int64_t a, b, sum;
    char json[24];
    (void)userdata;
    if (ferrule_arg_int(call, "a", &a) || ferrule_arg_int(call, "b", &b) || __builtin_add_overflow(a, b, &sum)) {
        ferrule_reply_error(call, "The numbers are too large.");
        return;
    }
    snprintf(json, sizeof json, "%" PRId64, sum);
    ferrule_reply_json(call, json);
}

int main(int argc, char **argv) {
    char http[64] = "";
    if (argc == 3 && !strcmp(argv[1], "--port")) snprintf(http, sizeof http, "{\"port\": %s}", argv[2]);

    ferrule_server *server = ferrule_server_new("quickstart", NULL);
    bool failed = ferrule_add_tool(server, ADD, add, NULL, NULL) ||
                  (*http ? ferrule_start_http(server, http) : ferrule_start_stdio(server));
    if (!failed && *http) fprintf(stderr, "Serving %s\n", ferrule_http_url(server));
    failed = failed || ferrule_run(server);
    if (failed) fprintf(stderr, "%s\n", ferrule_last_error());
    ferrule_server_free(server);
    return failed;
}
