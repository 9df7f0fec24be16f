/* Acting on a running command. */
#include "server/api/commands/commands.h"

#include "server/api/commands/record.h"
#include "server/call/call_query.h"
#include "server/call/once.h"
#include "server/call/wait.h"
#include "server/workers/worker_call.h"

#include <signal.h>
#include <string.h>

#define STDIN_MAX (8 * MIB)
#define CANCEL_SECONDS 30

static void on_pid_recorded(void *call, const struct error *err, const struct result *result)
{
    if (err)
        call_fail(call, err);
    else
        call_reply_result(call, result);
    call_release(call);
}

static void record_pid(struct call *call, const json_t *answer)
{
    json_int_t pid;
    struct error err;
    if (json_parse(answer, "the worker's answer", &err, "{s:I}", "pid", &pid)) {
        call_fail(call, &err);
        return;
    }
    call_hold(call);
    database_call(call->tenant_id, "command_pid",
                  json_pack("{s:s,s:s,s:I}", "tenant_id", call->tenant_id, "id", json_str(call->params, "id"),
                            "pid", pid),
                  NULL, 0, on_pid_recorded, call);
}

static void take_failure(struct call *call, const struct error *failure)
{
    struct once *once = CALL_CONTEXT(call, struct once);
    struct error err = *failure;
    once->in_doubt = !strcmp(err.code, "worker_unavailable");
    /* The command or its sandbox has ended, so the guest can no longer say whether the earlier attempt
     * arrived. */
    if (once_is_repeat(once) && !strcmp(err.code, "conflict"))
        fail(
            &err, "outcome_unknown",
            "The first call with this Idempotency-Key may have reached the command, and this one did not: %s",
            failure->detail);
    once_fail(once, call, &err);
}

static void on_done(struct call *call, const struct http_reply *reply)
{
    if (!reply->body)
        take_failure(call, &reply->error);
    else if (json_is(call->body, "op", "pid"))
        record_pid(call, reply->body);
    else
        once_reply(CALL_CONTEXT(call, struct once), call, 204, NULL);
}

static void clear(struct call *call)
{
    once_clear(CALL_CONTEXT(call, struct once), call);
}

static void on_allowed(struct call *call, const struct result *result)
{
    const char *scope_id;
    json_t *address;
    struct worker_address worker;
    struct error err;
    if (result->replayed) {
        call_reply_result(call, result);
        return;
    }
    struct once *once = CALL_CONTEXT_NEW(call, struct once, clear);
    once_begin(once, call, result);
    if (json_parse(result->more, "a running command's place", &err, "{s:s,s:o}", "scope_id", &scope_id,
                   "worker", &address) ||
        worker_address_parse(address, &worker, &err)) {
        call_fail(call, &err);
        return;
    }
    json_object_update_new(call->body, json_pack("{s:O,s:s,s:O*}", "id", json_get(call->params, "id"),
                                                 "scope_id", scope_id, "once", once->order));
    worker_call(call, &worker, "/control", json_incref(call->body),
                call->data ? evbuffer_pullup(call->data, -1) : NULL,
                call->data ? evbuffer_get_length(call->data) : 0, on_done);
}

static void control(struct call *call, const char *op)
{
    json_object_set_new(call->body, "op", json_string(op));
    call_query(call, on_allowed);
}

void commands_stdin(struct call *call)
{
    json_object_set_new(call->body, "close", json_boolean(json_flag(call->params, "close")));
    if (evbuffer_get_length(call->data) > STDIN_MAX)
        call_refuse(call, "too_large", "Send at most 8 MiB at a time.");
    else
        control(call, "stdin");
}

/* 0 if the value names no signal. */
static int signal_number(const json_t *value)
{
    const char *name = json_string_value(value);
    if (!name)
        return (int)json_integer_value(value);
    name += strncasecmp(name, "SIG", 3) ? 0 : 3;
    for (int number = 1; number < NSIG; number++) {
        char digits[8];
        snprintf(digits, sizeof digits, "%d", number);
        if (!strcmp(name, digits) || (sigabbrev_np(number) && !strcasecmp(name, sigabbrev_np(number))))
            return number;
    }
    return 0;
}

void commands_signal(struct call *call)
{
    int number = signal_number(json_get(call->body, "signal"));
    json_object_set_new(call->body, "signal", json_integer(number));
    if (number)
        control(call, "signal");
    else
        call_refuse(call, "invalid_request",
                    "\"signal\" must be a name such as SIGTERM, or a number from 1 to 64.");
}

void commands_pid(struct call *call)
{
    control(call, "pid");
}

void commands_resize(struct call *call)
{
    control(call, "resize");
}

static void look_for_end(struct call *call, json_t *news);

/* The order is durable, so a worker that is away carries it out later; the record then still says `running`.
 */
static void on_looked(struct call *call, const struct result *result)
{
    struct record record;
    struct error err;
    if (record_parse(result->body, &record, &err))
        call_fail(call, &err);
    else if (record.running && wait_left(call, CANCEL_SECONDS) > 0)
        wait_for(call, wait_left(call, CANCEL_SECONDS), look_for_end);
    else
        call_reply_result(call, result);
}

static void look_for_end(struct call *call, json_t *news)
{
    call_query_as(call, "command_get", json_pack("{s:O}", "id", json_get(call->params, "id")), on_looked);
}

void commands_cancel(struct call *call)
{
    wait_listen(call, "command", json_str(call->params, "id"));
    call_query(call, on_looked);
}
