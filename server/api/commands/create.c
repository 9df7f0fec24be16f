/* Running a command: record it, hand it to its worker, and follow it. */
#include "server/api/commands/commands.h"

#include "server/api/commands/display.h"
#include "server/api/commands/follow.h"
#include "server/call/wait.h"
#include "server/workers/worker_call.h"

#include <math.h>
#include <string.h>

#define STDIN_MAX (8 * MIB)
#define ARGUMENT_MAX 131071 /* Linux's */

/* What goes to the worker and never to the database. */
struct unrecorded {
    json_t *request;
    void *input;
    size_t size;
};

static const char *server_url;

void commands_use_url(const char *own_url)
{
    server_url = own_url;
}

static void clear(struct call *call)
{
    struct unrecorded *kept = call->state;
    json_decref(kept->request);
    free(kept->input);
}

static void answer(struct call *call, bool may_have_ended)
{
    const struct follower *follower = call->state;
    if (call->gone)
        return;
    if (call->wants_events) {
        follow_events(call, NULL);
    } else if (!follower->patience) {
        json_object_update_new(follower->record, json_pack("{s:s,s:s}", "stdout", "", "stderr", ""));
        call_reply(call, 202, follower->record);
    } else {
        wait_for(call, may_have_ended ? 0 : 15, follow_record);
    }
}

struct refusal {
    struct call *call;
    struct error error;
};

static void on_marked_failed(void *arg, const struct error *err, const struct result *result)
{
    AUTO_FREE struct refusal *refusal = arg;
    /* A sandbox that was stopped under the command is its outcome. Anything else is this request's. */
    if (!err && !strcmp(refusal->error.code, "conflict"))
        answer(refusal->call, true);
    else
        call_fail(refusal->call, &refusal->error);
    call_release(refusal->call);
}

static void mark_failed(struct call *call, const struct error *err)
{
    struct refusal *refusal = xcalloc(sizeof *refusal);
    *refusal = (struct refusal){call, *err};
    call_hold(call);
    database_call(call->tenant_id, "command_failed",
                  json_pack("{s:s,s:s,s:o}", "tenant_id", call->tenant_id, "id",
                            ((struct follower *)call->state)->id, "error",
                            json_from_bytes(err->detail, strlen(err->detail))),
                  NULL, 0, on_marked_failed, refusal);
}

static void on_dispatched(struct call *call, const struct http_reply *reply)
{
    /* If it may have arrived, it is never sent again: the worker will report it, or call it lost. */
    if (reply->body || (reply->sent && !strcmp(reply->error.code, "worker_unavailable")))
        answer(call, false);
    else
        mark_failed(call, &reply->error);
}

static json_t *describe(const json_t *request, const struct result *admitted)
{
    json_t *argv = json_incref(json_get(request, "argv"));
    if (!argv)
        argv = json_pack("[s,s,O]", "/bin/sh", json_flag(request, "login") ? "-lc" : "-c",
                         json_get(request, "command"));
    json_t *env = json_get(request, "env");
    return json_pack("{s:O,s:o,s:o,s:O*,s:O*,s:O*,s:O,s:O,s:b,s:O,s:s*}", "id",
                     json_get(admitted->body, "id"), "argv", argv, "env",
                     env ? json_incref(env) : json_object(), "cwd", json_get(request, "cwd"), "user",
                     json_get(request, "user"), "pty", json_get(request, "pty"), "timeout_seconds",
                     json_get(admitted->body, "timeout_seconds"), "max_output_bytes",
                     json_get(request, "max_output_bytes"), "open_stdin", json_flag(request, "open_stdin"),
                     "interactive", json_get(admitted->more, "interactive"), "server", server_url);
}

static void on_recorded(struct call *call, const struct result *result)
{
    AUTO_FREE struct unrecorded *kept = TAKE(call->state);
    json_auto_t *request = kept->request;
    AUTO_FREE void *input = kept->input;
    follow_begin(call, json_str(result->body, "id"), json_str(request, "encoding"),
                 json_flag(request, "background") ? 0 : INFINITY)
        ->record = json_incref(result->body);
    if (json_flag(result->more, "replayed")) {
        answer(call, true);
        return;
    }
    json_t *sandbox = worker_sandbox(call, result);
    if (sandbox)
        worker_call(call, json_get(result->more, "worker"), "/commands",
                    json_pack("{s:O,s:o}", "sandbox", sandbox, "command", describe(request, result)), input,
                    kept->size, on_dispatched);
    else
        mark_failed(call, &(struct error){"internal", "The scope's variables could not be unsealed."});
}

static int take_input(struct unrecorded *kept, struct error *err)
{
    json_auto_t *text = json_take(kept->request, "stdin");
    if (!text)
        return 0;
    if (json_is(kept->request, "encoding", "base64")) {
        if (!(kept->input = json_unbase64(text, &kept->size)))
            return fail(err, "invalid_request",
                        "\"stdin\" is not base64, which \"encoding\" says that it is.");
    } else {
        kept->size = json_string_length(text);
        kept->input = memcpy(xcalloc(kept->size), json_string_value(text), kept->size);
    }
    return kept->size > STDIN_MAX ? fail(err, "too_large",
                                         "\"stdin\" is larger than 8 MiB. Use \"open_stdin\" and send it in "
                                         "parts, or upload a file.")
                                  : 0;
}

static int check_request(const json_t *request, struct error *err)
{
    const json_t *command = json_get(request, "command"), *argv = json_get(request, "argv");
    if (!command == !argv)
        return fail(err, "invalid_request", "Give either \"command\" or \"argv\".");
    if (argv && json_flag(request, "login"))
        return fail(err, "invalid_request", "\"login\" needs \"command\": \"argv\" runs without a shell.");
    if (json_string_length(command) > ARGUMENT_MAX)
        return fail(
            err, "too_large",
            "\"command\" is longer than 131,071 bytes. Send a long script as \"stdin\" or as a file.");
    return 0;
}

void commands_create(struct call *call)
{
    struct unrecorded *kept = call_state(call, sizeof *kept, clear);
    json_t *request = kept->request = call->body;
    struct error err;
    call->body = json_object();
    if (check_request(request, &err) || take_input(kept, &err)) {
        call_fail(call, &err);
        return;
    }
    json_object_update_new(call->body,
                           json_pack("{s:o,s:O,s:O,s:O}", "command",
                                     display_command(json_get(request, "command"), json_get(request, "argv")),
                                     "timeout_seconds", json_get(request, "timeout_seconds"),
                                     "max_output_bytes", json_get(request, "max_output_bytes"), "interactive",
                                     json_get(request, "interactive")));
    char id[ID_SIZE];
    id_random(id);
    json_object_set_new(call->body, "id", json_string(id));
    if (json_get(request, "pty"))
        json_object_set_new(call->body, "pty", json_true());
    if (json_flag(request, "background"))
        json_object_set_new(call->body, "background", json_true());
    call_query(call, on_recorded);
}
