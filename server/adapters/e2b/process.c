/* Starting a process and following it. The call's `params` keep its command's record as `command`. */
#include "server/adapters/e2b/adapter.h"
#include "server/call/call_sub.h"

#include <string.h>

#define OUTPUT_MAX (64 * MIB)
#define TRUNCATED "\n[paddock: the output past this command's limit was dropped]\n"
/* For a process that ended before its id could be asked for. Linux gives none this high. */
#define NO_PID 4194305

static const json_t *command_of(const struct call *call)
{
    return json_get(call->params, "command");
}

static json_t *event(const char *kind, json_t *body)
{
    return json_pack("{s:{s:o}}", "event", kind, body);
}

/* The first event must be the start. */
static void announce(struct call *call, json_int_t pid)
{
    if (!call->stream)
        e2b_stream_send(call, event("start", json_pack("{s:I}", "pid", pid)));
}

static void send_output(struct call *call, const char *name, json_t *data)
{
    announce(call, NO_PID);
    e2b_stream_send(
        call, event("data", json_pack("{s:o}", json_flag(command_of(call), "pty") ? "pty" : name, data)));
}

static void send_end(struct call *call, json_int_t code, const char *status)
{
    announce(call, NO_PID);
    e2b_stream_send(call, event("end", json_pack("{s:I,s:b,s:s,s:s*}", "exitCode", code, "exited", code >= 0,
                                                 "status", status, "error", code ? status : NULL)));
    e2b_stream_end(call, NULL);
}

/* A command is cancelled by itself or with its sandbox, and the SDKs raise different errors for the two. */
static void on_scope_read(struct call *call, const struct error *err, json_t *scope)
{
    if (!e2b_away(call, err, scope))
        send_end(call, -1, "signal: killed");
}

static void on_ended(struct call *call, const struct error *err, json_t *body)
{
    const json_t *command = command_of(call);
    if (e2b_failed(call, err))
        return;
    if (json_flag(command, "truncated") || json_flag(command, "output_pruned"))
        send_output(call, "stderr", json_base64(TRUNCATED, strlen(TRUNCATED)));
    if (json_is(command, "state", "exited")) {
        AUTO_FREE char *status = xprintf("exit status %lld", json_int(command, "exit_code"));
        send_end(call, json_int(command, "exit_code"), status);
    } else if (json_is(command, "state", "timed_out")) {
        call_refuse(call, "deadline_exceeded", "The command was killed at its timeout.");
    } else if (json_is(command, "state", "failed")) {
        call_refuse(call, "invalid_request", "%s", json_str(command, "error"));
    } else if (json_is(command, "state", "cancelled")) {
        e2b_sub(call, "scope_get", NULL, NULL, on_scope_read);
    } else {
        call_refuse(call, "worker_unavailable",
                    "The command was lost with its sandbox or its worker. Run it again.");
    }
}

static void on_event(struct call *call, const char *name, json_t *data)
{
    if (!strcmp(name, "stdout") || !strcmp(name, "stderr"))
        send_output(call, name, json_incref(json_get(data, "data")));
    else if (!strcmp(name, "exit"))
        json_object_set(call->params, "command", data);
}

/* Sends what comes after the last event in the command's record. */
static void follow(struct call *call)
{
    const json_t *command = command_of(call);
    json_t *params = json_pack("{s:O,s:O}", "id", json_get(command, "id"), "last_event_id",
                               json_get(command, "last_event_id"));
    call_sub(call, "command_events", e2b_params(call, params), NULL, NULL,
             &(struct call_sink){.on_reply = on_ended, .on_event = on_event});
}

static void on_pid(struct call *call, const struct error *err, json_t *body)
{
    if (err && strcmp(err->code, "conflict") != 0) {
        e2b_word_error(call, err);
        return;
    }
    if (!err || json_get(command_of(call), "pid"))
        announce(call, json_int(err ? command_of(call) : body, "pid"));
    follow(call);
}

static void on_created(struct call *call, const struct error *err, json_t *command)
{
    if (e2b_failed(call, err))
        return;
    json_object_clear(call->body); /* it may be large, and the process may run for hours */
    call_charge(call, 0);
    json_object_set_new(call->params, "command",
                        json_pack("{s:O,s:O,s:s}", "id", json_get(command, "id"), "pty",
                                  json_get(command, "pty"), "last_event_id", "0"));
    e2b_sub(call, "command_pid", json_pack("{s:O}", "id", json_get(command, "id")), NULL, on_pid);
}

static void start(struct call *call)
{
    const json_t *process = json_get(call->body, "process");
    json_t *size = json_get(json_get(call->body, "pty"), "size");
    json_t *argv = json_pack("[s]", json_str(process, "cmd"));
    json_t *env = json_pack("{s:s,s:o}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID",
                            e2b_sandbox_id(json_str(call->params, "scope")));
    json_array_extend(argv, json_get(process, "args"));
    json_object_update(env, json_get(process, "envs"));
    e2b_sub(call, "command_create", NULL,
            json_pack("{s:o,s:o,s:o,s:O*,s:O*,s:b,s:f,s:I,s:b}", "argv", argv, "env", env, "cwd",
                      e2b_path(json_get(process, "cwd")), "user", json_get(call->params, "user"), "pty", size,
                      "open_stdin", size || !json_is_false(json_get(call->body, "stdin")), "timeout_seconds",
                      e2b_stream_timeout(call), "max_output_bytes", (json_int_t)OUTPUT_MAX, "background",
                      true),
            on_created);
}

void e2b_start(struct call *call)
{
    e2b_stream_open(call, event("keepalive", json_object()), start);
}

static void on_found(struct call *call, const struct error *err, json_t *page)
{
    json_t *command = e2b_found_process(call, err, page);
    if (!command)
        return;
    json_object_set(call->params, "command", command);
    /* Finding the process needed only the right to read records. This checks the right to read its output. */
    e2b_sub(call, "command_pid", json_pack("{s:O}", "id", json_get(command, "id")), NULL, on_pid);
}

static void attach(struct call *call)
{
    e2b_stream_limit(call);
    e2b_find_process(call, NULL, on_found);
}

void e2b_attach(struct call *call)
{
    e2b_stream_open(call, event("keepalive", json_object()), attach);
}
