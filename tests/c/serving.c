// The ways to drive a server: threads, a loop of the host's own, signals and fork.
#include "check.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// The client's end of a socket that the server serves.
static FILE *connect_to(ferrule_server *server) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    OK(ferrule_start_streams(server, ends[0], ends[0]));
    close(ends[0]);
    return fdopen(ends[1], "r");
}

static void say(FILE *client, const char *lines) {
    CHECK(write(fileno(client), lines, strlen(lines)) == (ssize_t)strlen(lines));
}

static const char *hear(FILE *client) {
    static char line[1024];
    return fgets(line, sizeof line, client);
}

static void *run(void *server) {
    OK(ferrule_run(server));
    return NULL;
}

static void meet(void *barrier, ferrule_call call) {
    pthread_barrier_wait(barrier);
    OK(ferrule_reply_text(call, "met"));
}

static void several_threads_serve_at_once_and_all_return(void) {
    ferrule_server *server = new_server();
    pthread_barrier_t all_three;
    pthread_t threads[3];
    pthread_barrier_init(&all_three, NULL, 3);
    add_tool(server, "meet", meet, &all_three);
    FILE *client = connect_to(server);
    for (int n = 0; n < 3; n++) pthread_create(&threads[n], NULL, run, server);
    say(client, CALL(1, "meet") CALL(2, "meet") CALL(3, "meet"));
    for (int n = 0; n < 3; n++) HAS(hear(client), "met");
    fclose(client);
    for (int n = 0; n < 3; n++) pthread_join(threads[n], NULL);
    pthread_barrier_destroy(&all_three);
    OK(ferrule_server_free(server));
}

static pthread_t worker;
static ferrule_call handed_over;

static void *answer_elsewhere(void *unused) {
    OK(ferrule_reply_text(handed_over, "from another thread"));
    return unused;
}

static void hand_over(void *userdata, ferrule_call call) {
    handed_over = call;
    OK(ferrule_defer(call));
    pthread_create(&worker, NULL, answer_elsewhere, userdata);
}

static void the_hosts_own_loop_sees_calls_and_the_end(void) {
    ferrule_server *server = new_server();
    struct pollfd wake = {.events = POLLIN};
    add_tool(server, "later", hand_over, NULL);
    HAS(request(server, "tools/call", FERRULE_JSON({"name": "later"})), "from another thread");
    pthread_join(worker, NULL);

    FILE *client = connect_to(server);
    OK(ferrule_wake_fd(server, &wake.fd));
    OK(ferrule_dispatch(server, 0));
    OK(ferrule_dispatch(server, 10));
    CHECK(poll(&wake, 1, 0) == 0);
    say(client, CALL(1, "later"));
    shutdown(fileno(client), SHUT_WR);
    do CHECK(poll(&wake, 1, 60000) == 1);
    while (ferrule_dispatch(server, 0) == FERRULE_OK);
    HAS(ferrule_last_error(), "nothing is being served");
    HAS(hear(client), "from another thread");
    pthread_join(worker, NULL);
    fclose(client);
    OK(ferrule_server_free(server));
}

static ferrule_server *signalled;

static void on_signal(int number) {
    (void)number;
    ferrule_stop(signalled, 0);
}

// The only thread that dispatches is in here, so the stop must work without it.
static void work_until_cancelled(void *userdata, ferrule_call call) {
    struct timespec moment = {.tv_nsec = 1000000};
    (void)userdata;
    raise(SIGUSR1);
    while (!ferrule_is_cancelled(call)) nanosleep(&moment, NULL);
}

static void a_signal_stops_every_transport(void) {
    struct sigaction action = {.sa_handler = on_signal};
    sigaction(SIGUSR1, &action, NULL);
    signalled = new_server();
    add_tool(signalled, "work", work_until_cancelled, NULL);

    raise(SIGUSR1);  // Before the start.
    OK(ferrule_start_http(signalled, FERRULE_JSON({"port": 0})));
    OK(ferrule_run(signalled));

    raise(SIGUSR1);  // After the end, which must not stop the next start.
    OK(ferrule_start_http(signalled, FERRULE_JSON({"port": 0})));
    HAS(ferrule_http_url(signalled), "http://127.0.0.1:");
    FILE *client = connect_to(signalled);
    say(client, CALL(1, "work"));
    FAILS(ferrule_run(signalled), FERRULE_CANCELLED, "1 cut short");
    HAS(hear(client), "stopping");
    fclose(client);
    OK(ferrule_server_free(signalled));
}

static void say_hello(void *userdata, ferrule_call call) {
    (void)userdata;
    OK(ferrule_reply_text(call, "hello"));
}

// The child leaves by exec, as the memory of its parent's threads is not its own to free.
static void in_a_child(void (*test)(ferrule_server *), ferrule_server *server) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        test(server);
        execlp("true", "true", (char *)NULL);
        _exit(1);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void serves(ferrule_server *server) {
    HAS(request(server, "tools/call", FERRULE_JSON({"name": "hello"})), "\"hello\"");
}

static void is_refused(ferrule_server *server) {
    FAILS(ferrule_run(server), FERRULE_FORKED, "fork first");
    FAILS(ferrule_start_http(server, FERRULE_JSON({"port": 0})), FERRULE_FORKED, "fork first");
    ferrule_stop(server, 0);
    OK(ferrule_server_free(server));
}

static void a_fork_takes_along_only_a_server_that_has_not_started(void) {
    ferrule_server *server = new_server();
    add_tool(server, "hello", say_hello, NULL);
    in_a_child(serves, server);
    FILE *client = connect_to(server);
    in_a_child(is_refused, server);
    say(client, CALL(1, "hello"));
    shutdown(fileno(client), SHUT_WR);
    OK(ferrule_run(server));
    HAS(hear(client), "\"hello\"");
    fclose(client);
    OK(ferrule_server_free(server));
}

static void keep(void *call_out, ferrule_call call) {
    *(ferrule_call *)call_out = call;
    OK(ferrule_defer(call));
}

static void freeing_answers_the_calls_of_a_transport(void) {
    ferrule_server *server = new_server();
    ferrule_call call = 0;
    add_tool(server, "keep", keep, &call);
    FILE *client = connect_to(server);
    say(client, CALL(1, "keep"));
    while (!call) OK(ferrule_dispatch(server, -1));
    OK(ferrule_server_free(server));
    HAS(hear(client), "stopping");
    CHECK(ferrule_reply_empty(call) == FERRULE_CANCELLED);
    fclose(client);
}

void test_serving(void) {
    several_threads_serve_at_once_and_all_return();
    the_hosts_own_loop_sees_calls_and_the_end();
    a_signal_stops_every_transport();
    a_fork_takes_along_only_a_server_that_has_not_started();
    freeing_answers_the_calls_of_a_transport();
}
