/* The load generator: repeats one piece of work and prints how long each took, as JSON. It speaks HTTP on a
 * bare socket, and checks every result, so that neither it nor a quick failure is what gets measured. */
#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <arpa/inet.h>
#include <libpq-fe.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: load [OPTIONS] spawn -- PROGRAM [ARGUMENT]...   run a program\n"
    "       load [OPTIONS] floor -- PROGRAM [ARGUMENT]...   the same between two durable commits\n"
    "       load [OPTIONS] command SCOPE...                 run `true` through the API, a scope to each "
    "thread\n"
    "       load [OPTIONS] cell SCOPE                       run `1 + 1` in the code interpreter\n"
    "       load [OPTIONS] new-scope [JSON]                 make a scope and run `true` in it\n"
    "       load [OPTIONS] get PATH                         read a record\n"
    "       load [OPTIONS] post PATH JSON                   call a route\n"
    "       load [OPTIONS] put PATH TEXT                    write a file\n"
    "       load [OPTIONS] drain PATH JSON ACCEPT BYTES     post, and read at least BYTES without parsing\n"
    "       load [OPTIONS] flood SCOPE                      ask for commands, whether or not they get 429\n"
    "       load [OPTIONS] decide SCOPE PROGRAM HOST        allow a connection that `tunnel` has waiting";

#define TRUE_COMMAND "{\"argv\":[\"true\"]}"
#define FIRST_HELD_PORT 2000
#define PONDER_MICROSECONDS 10000

struct runner {
    pthread_t thread;
    int index, socket;
    PGconn *db;
    long turn;
    double *seconds;
    double start, end; /* of this turn; work that times only a part of itself sets them */
    char answer[64 * KIB];
    struct error err;
};

static long count = 100, threads = 1, port, pause_ms;
static bool cold;
static posix_spawn_file_actions_t output_aside;
static const char *key, *database_url;
static char **arguments;
static int argument_count;
static int (*work)(struct runner *runner);

static int spawn(struct runner *runner)
{
    pid_t pid;
    int status = -1;
    if (posix_spawnp(&pid, arguments[0], &output_aside, NULL, arguments, environ) ||
        waitpid(pid, &status, 0) < 0 || status)
        return fail(&runner->err, "internal", "%s failed", arguments[0]);
    return 0;
}

static int commit(struct runner *runner)
{
    if (!runner->db) {
        runner->db = PQconnectdb(database_url);
        PQclear(PQexec(runner->db, "create table if not exists public.bench_floor (at timestamptz)"));
        PQclear(PQprepare(runner->db, "row", "insert into public.bench_floor values (now())", 0, NULL));
    }
    PGresult *result = PQexecPrepared(runner->db, "row", 0, NULL, NULL, NULL, 0);
    bool done = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return done ? 0 : fail(&runner->err, "internal", "%s", PQerrorMessage(runner->db));
}

static int floor_work(struct runner *runner)
{
    return commit(runner) || spawn(runner) ? -1 : commit(runner);
}

static int dial(struct runner *runner)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    runner->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return setsockopt(runner->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
                   setsockopt(runner->socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 120},
                              sizeof(struct timeval)) ||
                   connect(runner->socket, (struct sockaddr *)&address, sizeof address)
               ? -1
               : 0;
}

/* The body of an answer that has a Content-Length, or NULL. */
static const char *receive(struct runner *runner)
{
    static const char header[] = "\r\nContent-Length:";
    char *answer = runner->answer;
    ssize_t got;
    for (size_t used = 0;
         (got = read(runner->socket, answer + used, sizeof runner->answer - 1 - used)) > 0;) {
        answer[used += got] = '\0';
        const char *end = strstr(answer, "\r\n\r\n"), *length = strcasestr(answer, header);
        if (end && length && strlen(end + 4) >= strtoul(length + strlen(header), NULL, 10))
            return end + 4;
    }
    return NULL;
}

/* The body of a 2xx answer, or of one with the `tolerated` status. */
static const char *exchange(struct runner *runner, const char *method, const char *path, const char *body,
                            long tolerated)
{
    AUTO_FREE char *request = xprintf("%s %s HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer %s\r\n"
                                      "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                                      method, path, key, strlen(body), body);
    bool sent =
        (runner->socket || !dial(runner)) && !file_write_all(runner->socket, request, strlen(request));
    const char *answer = sent ? receive(runner) : NULL;
    long status = answer ? strtol(runner->answer + strlen("HTTP/1.1 "), NULL, 10) : -1;
    if (status / 100 != 2 && status != tolerated) {
        fail(&runner->err, "internal", "%s %s: %s", method, path, answer ? answer : "no answer");
        return NULL;
    }
    if (strcasestr(runner->answer, "\r\nConnection: close")) {
        close(runner->socket);
        runner->socket = 0;
    }
    return answer;
}

static json_t *call(struct runner *runner, const char *method, const char *path, const char *body)
{
    const char *answer = exchange(runner, method, path, body, 0);
    return answer ? must(json_loads(answer, 0, NULL)) : NULL;
}

static int run_true(struct runner *runner, const char *scope)
{
    json_auto_t *record = call(runner, "POST", PATH("/v1/scopes/%s/commands", scope), TRUE_COMMAND);
    if (record && (!json_is(record, "state", "exited") || json_int(record, "exit_code")))
        return fail(&runner->err, "internal", "`true` is %s: %s", json_str(record, "state"),
                    json_str(record, "error"));
    return record ? 0 : -1;
}

static int command(struct runner *runner)
{
    return run_true(runner, arguments[runner->index % argument_count]);
}

static int cell(struct runner *runner)
{
    json_auto_t *record =
        call(runner, "POST", PATH("/v1/scopes/%s/code", arguments[0]), "{\"code\":\"1 + 1\"}");
    if (record && !json_is(json_array_get(json_get(record, "results"), 0), "text/plain", "2"))
        return fail(&runner->err, "internal", "the cell is %s, and did not give 2",
                    json_str(record, "state"));
    return record ? 0 : -1;
}

static int new_scope(struct runner *runner)
{
    char thread[ID_SIZE];
    id_random(thread);
    json_auto_t *fields = must(json_loads(argument_count ? arguments[0] : "{}", 0, NULL));
    json_object_set_new(fields, "thread_id", json_string(thread));
    AUTO_FREE char *body = json_print(fields);
    json_auto_t *scope = call(runner, "POST", "/v1/scopes", body);
    return scope ? run_true(runner, json_str(scope, "id")) : -1;
}

static int get(struct runner *runner)
{
    return exchange(runner, "GET", arguments[0], "", 0) ? 0 : -1;
}

static int post(struct runner *runner)
{
    return exchange(runner, "POST", arguments[0], arguments[1], 0) ? 0 : -1;
}

static int put(struct runner *runner)
{
    return exchange(runner, "PUT", arguments[0], arguments[1], 0) ? 0 : -1;
}

/* The answer ends with its connection, so nothing in it has to be parsed. */
static int drain(struct runner *runner)
{
    static const char success[] = "HTTP/1.1 20";
    AUTO_FREE char *request =
        xprintf("POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer %s\r\nAccept: %s\r\n"
                "Connection: close\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                arguments[0], key, arguments[2], strlen(arguments[1]), arguments[1]);
    ssize_t got = -1, total = 0;
    if (!dial(runner) && !file_write_all(runner->socket, request, strlen(request)))
        while ((got = read(runner->socket, runner->answer, sizeof runner->answer - 1)) > 0 &&
               (total || !strncmp(runner->answer, success, strlen(success))))
            total += got;
    close(runner->socket);
    return got || total < strtol(arguments[3], NULL, 10)
               ? fail(&runner->err, "internal", "only %zd bytes came: %.300s", total, runner->answer)
               : 0;
}

static int flood(struct runner *runner)
{
    return exchange(runner, "POST", PATH("/v1/scopes/%s/commands", arguments[0]), TRUE_COMMAND, 429) ? 0 : -1;
}

/* Each turn asks for another port, which no grant covers yet. The sandbox reads the same clock. */
static int decide(struct runner *runner)
{
    const char *body = PATH("{\"background\":true,\"argv\":[\"%s\",\"held\",\"3128\",\"%s:%ld\"]}",
                            arguments[1], arguments[2], FIRST_HELD_PORT + runner->turn);
    json_auto_t *started = call(runner, "POST", PATH("/v1/scopes/%s/commands", arguments[0]), body);
    json_auto_t *pending = started ? call(runner, "GET", "/v1/approvals?state=pending&wait=30", "") : NULL;
    if (!pending)
        return -1;
    const char *id = json_str(json_array_get(json_get(pending, "items"), 0), "id");
    usleep(PONDER_MICROSECONDS);
    runner->start = loop_now();
    if (!exchange(runner, "POST", PATH("/v1/approvals/%s/decision", id), "{\"decision\":\"allow_sandbox\"}",
                  0))
        return -1;
    json_auto_t *record = call(runner, "GET", PATH("/v1/commands/%s?wait=30", json_str(started, "id")), "");
    runner->end = strtod(json_str(record, "stdout"), NULL);
    return runner->end > runner->start
               ? 0
               : fail(&runner->err, "internal", "the held connection did not go on: %s",
                      json_str(record, "stderr"));
}

static const struct {
    const char *name;
    int (*work)(struct runner *runner);
    int fewest_arguments;
} kinds[] = {{"spawn", spawn, 1},         {"floor", floor_work, 1}, {"command", command, 1},
             {"new-scope", new_scope, 0}, {"get", get, 1},          {"post", post, 2},
             {"flood", flood, 1},         {"decide", decide, 3},    {"put", put, 2},
             {"cell", cell, 1},           {"drain", drain, 4}};

/* Turn 0 is not counted: it connects, and fills caches. */
static void *repeat(void *arg)
{
    struct runner *runner = arg;
    for (runner->turn = cold; runner->turn <= count; runner->turn++) {
        runner->start = loop_now();
        runner->end = 0;
        if (work(runner))
            break;
        runner->seconds[runner->turn] = (runner->end ? runner->end : loop_now()) - runner->start;
        if (pause_ms)
            usleep(pause_ms * 1000);
    }
    PQfinish(runner->db);
    return NULL;
}

static int measure(struct error *err)
{
    AUTO_FREE struct runner *runners = xcalloc(threads * sizeof *runners);
    AUTO_FREE double *seconds = xcalloc(threads * (count + 1) * sizeof *seconds);
    double start = loop_now();
    for (int i = 0; i < threads; i++) {
        runners[i].index = i;
        runners[i].seconds = seconds + i * (count + 1);
        if (pthread_create(&runners[i].thread, NULL, repeat, &runners[i]))
            abort();
    }
    for (int i = 0; i < threads; i++)
        pthread_join(runners[i].thread, NULL);
    double rate = (double)(threads * (count + !cold)) / (loop_now() - start);

    json_auto_t *result = json_pack("{s:f,s:[]}", "per_second", rate, "ms");
    for (int i = 0; i < threads; i++) {
        if (*runners[i].err.code)
            return fail(err, "internal", "%s", runners[i].err.detail);
        for (long turn = 1; turn <= count; turn++)
            json_array_append_new(json_get(result, "ms"), json_real(runners[i].seconds[turn] * 1000));
    }
    return json_dumpf(result, stdout, JSON_COMPACT);
}

int main(int argc, char **argv)
{
    const struct option_spec specs[] = {
        {"count", NULL, "N", "turns of each thread", .number = &count, .min = 1, .max = 10000000},
        {"threads", NULL, "N", "threads, each with its own connection", .number = &threads, .min = 1,
         .max = 1000},
        {"port", NULL, "PORT", "the server's, on loopback", .number = &port, .min = 1, .max = 65535},
        {"pause-ms", NULL, "N", "rest after each turn", .number = &pause_ms, .max = 10000},
        {"cold", NULL, NULL, "leave out the uncounted first turn", .flag = &cold},
        {NULL, "PADDOCK_KEY", NULL, "a tenant's key", .text = &key},
        {NULL, "PADDOCK_DATABASE_URL", NULL, "where the floor commits", .text = &database_url},
        {0},
    };
    struct error err = {.detail = "see --help"};
    argument_count = options_parse(usage, specs, argc, argv, &err) - 1;
    arguments = argv + 1;
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (argument_count >= kinds[i].fewest_arguments && !strcmp(argv[0], kinds[i].name))
            work = kinds[i].work;
    if (posix_spawn_file_actions_init(&output_aside) ||
        posix_spawn_file_actions_adddup2(&output_aside, STDERR_FILENO, STDOUT_FILENO))
        abort();
    if (work && !measure(&err))
        return 0;
    fprintf(stderr, "load: %s\n", err.detail);
    return 1;
}
