// When userdata is released, and what becomes of calls that are cancelled or outlive their server.
#include "check.h"

typedef struct {
    int released;  // First, so that `count` can take the whole struct.
    int cancelled;
    ferrule_call call;
    char response[512];
} job;

static void note_cancellation(void *userdata, ferrule_call call) {
    CHECK(ferrule_is_cancelled(call));
    ((job *)userdata)->cancelled++;
}

static void put_off(void *userdata, ferrule_call call) {
    ((job *)userdata)->call = call;
    OK(ferrule_defer(call));
    OK(ferrule_on_cancel(call, note_cancellation, userdata, count));
}

static void keep_response(void *userdata, const char *response) {
    job *j = userdata;
    snprintf(j->response, sizeof j->response, "%s", response ? response : "none");
}

static void send_message(ferrule_server *server, const char *message, job *j) {
    OK(ferrule_handle_async(server, message, strlen(message), keep_response, j, NULL));
}

static void dispatch_all(ferrule_server *server) {
    while (ferrule_dispatch(server, -1) == FERRULE_OK) {}
}

static ferrule_server *with_deferred_call(job *j, const char *definition) {
    ferrule_server *server = new_server();
    OK(ferrule_add_tool(server, definition, put_off, j, count));
    send_message(server, CALL(1, "slow"), j);
    while (!j->call) OK(ferrule_dispatch(server, -1));
    return server;
}

#define SLOW "{\"name\":\"slow\"}"

static void each_userdata_is_released_once(void) {
    ferrule_server *server = new_server();
    int kept = 0, refused = 0, replaced = 0;
    OK(ferrule_add_prompt(server, SLOW, put_off, &kept, count));
    FAILS(ferrule_add_prompt(server, SLOW, put_off, &refused, count), FERRULE_DUPLICATE, "\"slow\"");
    FAILS(ferrule_add_prompt(server, "{", put_off, &refused, count), FERRULE_INVALID, "JSON");
    FAILS(ferrule_add_prompt(NULL, SLOW, put_off, &refused, count), FERRULE_INVALID, "NULL");
    CHECK(refused == 3);
    OK(ferrule_set_completion(server, put_off, &replaced, count));
    OK(ferrule_set_completion(server, put_off, &kept, count));
    OK(ferrule_set_log(server, keep_log, &kept, count));
    dispatch_all(server);
    CHECK(replaced == 1 && kept == 0);
    OK(ferrule_server_free(server));
    CHECK(kept == 3 && refused == 3 && replaced == 1);
}

static void a_removed_tool_keeps_its_userdata_while_a_call_is_open(void) {
    job j = {0};
    ferrule_server *server = with_deferred_call(&j, SLOW);
    OK(ferrule_remove_tool(server, "slow"));
    OK(ferrule_dispatch(server, 0));
    CHECK(j.released == 0 && !ferrule_is_cancelled(j.call));
    OK(ferrule_reply_text(j.call, "at last"));
    dispatch_all(server);
    HAS(j.response, "at last");
    CHECK(j.released == 2 && j.cancelled == 0);
    OK(ferrule_server_free(server));
    CHECK(j.released == 2);
}

static void a_cancelled_call_is_told_and_gets_no_response(void) {
    job j = {0}, notification = {0};
    ferrule_server *server = with_deferred_call(&j, SLOW);
    send_message(server, CANCEL(1), &notification);
    dispatch_all(server);
    CHECK(j.cancelled == 1);
    HAS(j.response, "none");
    FAILS(ferrule_progress(j.call, 1, 2, NULL), FERRULE_CANCELLED, "cancelled");
    FAILS(ferrule_reply_text(j.call, "too late"), FERRULE_CANCELLED, "cancelled");
    FAILS(ferrule_reply_text(j.call, "again"), FERRULE_ANSWERED, "answered");
    OK(ferrule_server_free(server));
    CHECK(j.released == 2);
}

static void a_timeout_cancels(void) {
    job j = {0};
    ferrule_server *server = with_deferred_call(&j, FERRULE_JSON({"name": "slow", "timeout": 1}));
    dispatch_all(server);
    HAS(j.response, "did not finish within 1 s");
    CHECK(j.cancelled == 1);
    CHECK(ferrule_reply_empty(j.call) == FERRULE_CANCELLED);
    OK(ferrule_server_free(server));
}

static void freeing_with_calls_in_flight(void) {
    job j = {0}, queued = {0};
    const char *target;
    ferrule_server *server = with_deferred_call(&j, SLOW);
    ferrule_call first = j.call;
    OK(ferrule_info_string(first, "target", &target, NULL));
    send_message(server, CALL(2, "slow"), &queued);
    OK(ferrule_server_free(server));

    CHECK(j.call == first && j.cancelled == 1 && j.released == 2);
    HAS(j.response, "stopping");
    HAS(queued.response, "stopping");
    CHECK(!strcmp(target, "slow"));
    FAILS(ferrule_on_cancel(first, note_cancellation, &j, count), FERRULE_CANCELLED, "outlived");
    CHECK(j.released == 3);
    FAILS(ferrule_reply_text(first, "too late"), FERRULE_CANCELLED, "outlived");
}

static void ignore_answer(void *userdata, ferrule_call call) {
    (void)call;
    ((job *)userdata)->cancelled++;
}

static void ask(void *userdata, ferrule_call call) {
    const char *question = FERRULE_JSON({"method": "elicitation/create", "params": {
        "message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}});
    ((job *)userdata)->call = call;
    OK(ferrule_ask(call, question, ignore_answer, userdata, count));
}

static void questions_that_get_no_answer(void) {
    job unable = {0}, open = {0};
    ferrule_server *server = new_server();
    HAS(call_once(server, ask, &unable, "{}"), "-32021");
    CHECK(unable.cancelled == 1 && unable.released == 1);

    add_tool(server, "ask", ask, &open);
    send_message(server, CALL(1, "ask"), &open);
    dispatch_all(server);
    HAS(open.response, "input_required");
    CHECK(open.released == 0);
    OK(ferrule_server_free(server));
    CHECK(open.released == 1);
    CHECK(ferrule_defer(open.call) == FERRULE_ANSWERED);
}

static void say_target(void *userdata, ferrule_call call) {
    const char *target;
    (void)userdata;
    OK(ferrule_info_string(call, "target", &target, NULL));
    OK(ferrule_reply_text(call, target));
}

static void an_includer_runs_and_keeps_the_callbacks_of_its_parts(void) {
    ferrule_server *top = new_server(), *middle = new_server(), *bottom = new_server();
    int early = 0, late = 0;
    OK(ferrule_add_tool(bottom, FERRULE_JSON({"name": "early"}), say_target, &early, count));
    OK(ferrule_include(middle, bottom, "b"));
    OK(ferrule_include(top, middle, NULL));
    FAILS(ferrule_include(bottom, top, NULL), FERRULE_INVALID, "itself");
    OK(ferrule_server_free(middle));
    HAS(request(top, "tools/call", FERRULE_JSON({"name": "b_early"})), "\"text\":\"early\"");

    OK(ferrule_add_tool(bottom, FERRULE_JSON({"name": "late"}), say_target, &late, count));
    OK(ferrule_remove_tool(bottom, "early"));
    dispatch_all(top);
    CHECK(early == 1);
    OK(ferrule_server_free(bottom));
    HAS(request(top, "tools/call", FERRULE_JSON({"name": "b_late"})), "\"text\":\"late\"");
    CHECK(late == 0);
    OK(ferrule_server_free(top));
    CHECK(early == 1 && late == 1);
}

void test_lifetimes(void) {
    an_includer_runs_and_keeps_the_callbacks_of_its_parts();
    each_userdata_is_released_once();
    a_removed_tool_keeps_its_userdata_while_a_call_is_open();
    a_cancelled_call_is_told_and_gets_no_response();
    a_timeout_cancels();
    freeing_with_calls_in_flight();
    questions_that_get_no_answer();
}
