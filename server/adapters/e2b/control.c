/* Finding running processes by pid, and acting on them. */
#include "server/adapters/e2b/adapter.h"
#include "server/call/call_sub.h"

#include <string.h>

#define LIST_MAX 1000
#define LONG_LIST_ROOM (32 * MIB)

void e2b_find_process(struct call *call, const char *state, e2b_step *next)
{
    json_t *pid = json_get(json_get(call->body, "process"), "pid");
    if (pid)
        e2b_sub(call, "scope_command_list",
                json_pack("{s:O,s:s*,s:i}", "pid", pid, "state", state, "limit", 1), NULL, next);
    else
        call_refuse(call, "invalid_request", "Name the process by its \"pid\". Tags are not kept.");
}

json_t *e2b_found_process(struct call *call, const struct error *err, const json_t *page)
{
    json_t *command = json_array_get(json_get(page, "items"), 0);
    if (!e2b_failed(call, err) && !command)
        call_refuse(call, "no_process", "The process with pid %lld was not found.",
                    json_int(json_get(call->body, "process"), "pid"));
    return command;
}

/* Undoes the quoting of a command's record; see server/api/commands/display.c. */
static json_t *split_words(const char *text)
{
    json_t *words = json_array();
    AUTO_FREE char *word = xcalloc(strlen(text) + 1);
    while (*text) {
        size_t size = 0;
        for (bool quoted = false; *text && (quoted || *text != ' '); text++) {
            if (*text == '\'') {
                quoted = !quoted;
                continue;
            }
            text += !quoted && *text == '\\' && text[1];
            word[size++] = *text;
        }
        json_array_append_new(words, json_from_bytes(word, size));
        text += *text == ' ';
    }
    return words;
}

static void list_processes(struct call *call);

/* The call's `params` keep the processes so far, and the cursor. */
static void on_listed(struct call *call, const struct error *err, json_t *page)
{
    size_t i;
    json_t *command;
    if (e2b_failed(call, err))
        return;
    json_t *processes = json_get(call->params, "processes");
    json_array_foreach (json_get(page, "items"), i, command) {
        if (!json_get(command, "pid"))
            continue;
        json_t *words = split_words(json_str(command, "command")),
               *program = json_incref(json_array_get(words, 0));
        json_array_remove(words, 0);
        json_array_insert_new(processes, 0,
                              json_pack("{s:O,s:{s:o*,s:o}}", "pid", json_get(command, "pid"), "config",
                                        "cmd", program, "args", words));
    }
    json_object_set(call->params, "after", json_get(page, "next"));
    if (!json_get(page, "next") || json_array_size(processes) >= LIST_MAX)
        e2b_reply(call, json_pack("{s:O}", "processes", processes));
    else if (json_weight(processes) > LONG_LIST_ROOM)
        call_refuse(call, "too_large", "The processes' command lines are too long to list here.");
    else if (call->claim.held)
        list_processes(call);
    else
        call_reserve(call, LONG_LIST_ROOM, list_processes);
}

static void list_processes(struct call *call)
{
    e2b_sub(call, "scope_command_list",
            json_pack("{s:s,s:i,s:O*}", "state", "running", "limit", LIST_MAX, "after",
                      json_get(call->params, "after")),
            NULL, on_listed);
}

void e2b_processes(struct call *call)
{
    json_object_set_new(call->params, "processes", json_array());
    list_processes(call);
}

static void on_found(struct call *call, const struct error *err, json_t *page)
{
    const json_t *command = e2b_found_process(call, err, page);
    if (command)
        call_sub(call, json_str(call->params, "operation"),
                 e2b_params(call, json_pack("{s:O,s:O*}", "id", json_get(command, "id"), "close",
                                            json_get(call->params, "close"))),
                 json_incref(json_get(call->params, "body")), call->data,
                 &(struct call_sink){.on_reply = e2b_reply_empty});
}

/* Runs the operation on the process that the request selects. Takes `body`, which may be NULL. */
static void act(struct call *call, const char *operation, json_t *body)
{
    json_object_update_new(call->params, json_pack("{s:s,s:o*}", "operation", operation, "body", body));
    e2b_find_process(call, "running", on_found);
}

bool e2b_take_input(struct call *call, const json_t *message)
{
    const json_t *input = json_get(message, "input");
    size_t size;
    AUTO_FREE void *bytes = json_unbase64(json_get(input, json_get(input, "pty") ? "pty" : "stdin"), &size);
    if (!bytes) {
        call_refuse(call, "invalid_request", "\"input\" must have \"stdin\" or \"pty\", in base64.");
        return false;
    }
    if (!call->data)
        call->data = must(evbuffer_new());
    evbuffer_add(call->data, bytes, size);
    return true;
}

void e2b_input(struct call *call)
{
    if (e2b_take_input(call, call->body))
        act(call, "command_stdin", NULL);
}

void e2b_close_stdin(struct call *call)
{
    json_object_set_new(call->params, "close", json_true());
    act(call, "command_stdin", NULL);
}

void e2b_resize(struct call *call)
{
    act(call, "command_resize", json_incref(json_get(json_get(call->body, "pty"), "size")));
}

void e2b_signal(struct call *call)
{
    /* Cancelling waits for the end, so a list that follows no longer has the process. */
    if (json_is(call->body, "signal", "SIGNAL_SIGKILL"))
        act(call, "command_cancel", NULL);
    else if (json_is(call->body, "signal", "SIGNAL_SIGTERM"))
        act(call, "command_signal", json_pack("{s:s}", "signal", "SIGTERM"));
    else
        call_refuse(call, "invalid_request", "\"signal\" must be SIGNAL_SIGKILL or SIGNAL_SIGTERM.");
}
