#include "server/adapters/mcp/tools.h"

#include "paddock/base/embedded.h"
#include "server/base/large_json.h"
#include "server/call/call_sub.h"

#include <string.h>

#define WAIT_SECONDS_MAX 50 /* clients give up after 60 */
#define OUTPUT_BYTES_DEFAULT 131072

struct tool {
    const char *name, *operation;
    call_step *run;
    bool by_command; /* it names a command, and so needs no scope */
};

/* One tool call. */
struct tool_run {
    const struct tool *tool;
    json_t *arguments;
    json_t *params;  /* the scope and the owner, for every sub-call */
    json_t *started; /* the record of the command that run_command has started */
    json_t *outcome; /* while it is being printed */
    double wait_seconds;
    bool bound_owner;
    void (*done)(struct call *call, json_t *result); /* takes the result */
};

static void clear(struct call *call)
{
    struct tool_run *run = CALL_CONTEXT(call, struct tool_run);
    json_decref(run->arguments);
    json_decref(run->params);
    json_decref(run->started);
}

static void give_result(struct call *call, json_t *text, json_t *structured)
{
    CALL_CONTEXT(call, struct tool_run)
        ->done(call, json_pack("{s:[{s:s,s:o}],s:O*,s:b}", "content", "type", "text", "text", text,
                               "structuredContent", structured, "isError", !structured));
}

static void on_printed(void *call, char *printed)
{
    AUTO_FREE char *text = printed;
    json_auto_t *outcome = TAKE(CALL_CONTEXT(call, struct tool_run)->outcome);
    give_result(call, json_string_nocheck(text), outcome);
    call_release(call);
}

static void finish(struct call *call, const struct error *err, json_t *body)
{
    if (err) {
        AUTO_FREE char *text = xprintf("%s: %s", err->code, err->detail);
        give_result(call, json_from_bytes(text, strlen(text)), NULL);
        return;
    }
    CALL_CONTEXT(call, struct tool_run)->outcome = json_incref(body);
    if (json_weight(body) > LARGE_JSON_PRINT)
        call_charge(call, 4 * json_weight(body)); /* the answer has it twice, and is then printed */
    call_hold(call);
    large_json_print(call->tenant_id, body, on_printed, call);
}

static void refuse(struct call *call, const char *detail)
{
    struct error err;
    fail(&err, "invalid_request", "%s", detail);
    finish(call, &err, NULL);
}

/* The arguments that are left become the body, so the operation's own schema checks them. */
static void run_plain(struct call *call)
{
    static const struct call_sink sink = {.on_reply = finish};
    struct tool_run *run = CALL_CONTEXT(call, struct tool_run);
    call_sub(call, run->tool->operation, json_copy(run->params), json_copy(run->arguments), NULL, &sink);
}

static void run_write(struct call *call)
{
    static const struct call_sink sink = {.on_reply = finish};
    struct tool_run *run = CALL_CONTEXT(call, struct tool_run);
    json_auto_t *content = json_take(run->arguments, "content");
    json_auto_t *path = json_take(run->arguments, "path");
    json_auto_t *append = json_take(run->arguments, "append");
    if (!json_is_string(content) || json_object_size(run->arguments)) {
        refuse(call, "write_file takes path, content (a string) and append, and no other argument.");
        return;
    }
    struct evbuffer *data = must(evbuffer_new());
    evbuffer_add(data, json_string_value(content), json_string_length(content));
    json_object_set(run->params, "path", path);
    json_object_set(run->params, "append", append);
    json_object_set(run->params, "text", json_true());
    call_sub(call, run->tool->operation, json_copy(run->params), NULL, data, &sink);
    evbuffer_free(data);
}

static void finish_command(struct call *call, const struct error *err, json_t *record)
{
    static const char *const kept[] = {"state",     "exit_code",  "stdout", "stderr",
                                       "truncated", "oom_killed", "error",  "approvals"};
    static const char *const news[] = {"notice", "refusals", "limits_hit", "restarted"};
    json_auto_t *brief = json_pack("{s:s}", "command_id", json_str(record, "id"));
    for (size_t i = 0; i < COUNT(kept); i++)
        json_object_set(brief, kept[i], json_object_get(record, kept[i]));
    for (size_t i = 0; json_text(record, "notice") && i < COUNT(news); i++)
        json_object_set(brief, news[i], json_get(record, news[i]));
    if (json_flag(record, "output_pruned"))
        json_object_set_new(brief, "output_pruned", json_true());
    finish(call, err, brief);
}

static void call_on_command(struct call *call, const char *operation, json_t *id,
                            const struct call_sink *sink)
{
    struct tool_run *run = CALL_CONTEXT(call, struct tool_run);
    json_t *params = json_copy(run->params);
    json_object_del(params, "scope");
    json_object_del(params, "paddock_lock_operation");
    json_object_set(params, "id", id);
    if (!strcmp(operation, "command_get"))
        json_object_set_new(params, "wait", json_real(run->wait_seconds));
    call_sub(call, operation, params, NULL, NULL, sink);
}

static void run_on_command(struct call *call)
{
    struct tool_run *run = CALL_CONTEXT(call, struct tool_run);
    json_t *id = json_get(run->arguments, "command_id");
    if (json_is_string(id))
        call_on_command(call, run->tool->operation, id, &(struct call_sink){.on_reply = finish_command});
    else
        refuse(call, "command_id is missing. Give the one that run_command returned.");
}

/* If the wait failed, the command is reported as running. A model that saw a failure would run it again. */
static void on_awaited(struct call *call, const struct error *err, json_t *record)
{
    finish_command(call, NULL, err ? CALL_CONTEXT(call, struct tool_run)->started : record);
}

static void on_started(struct call *call, const struct error *err, json_t *record)
{
    struct tool_run *run = CALL_CONTEXT(call, struct tool_run);
    run->started = json_incref(record);
    if (err)
        finish(call, err, NULL);
    else
        call_on_command(call, "command_get", json_get(record, "id"),
                        &(struct call_sink){.on_reply = on_awaited});
}

static void run_command(struct call *call)
{
    static const struct call_sink sink = {.on_reply = on_started};
    struct tool_run *run = CALL_CONTEXT(call, struct tool_run);
    json_t *body = json_pack("{s:i,s:s*}", "max_output_bytes", OUTPUT_BYTES_DEFAULT, "shell",
                             json_get(run->arguments, "command") ? "auto" : NULL);
    json_object_update(body, run->arguments);
    json_object_set(body, "background", json_true());
    call_sub(call, run->tool->operation, json_copy(run->params), body, NULL, &sink);
}

static const struct tool tools[] = {
    {"run_command", "command_create", run_command, false},
    {"poll_command", "command_get", run_on_command, true},
    {"cancel_command", "command_cancel", run_on_command, true},
    {"read_file", "file_read", run_plain, false},
    {"write_file", "file_upload", run_write, false},
    {"edit_file", "file_edit", run_plain, false},
    {"list_files", "file_list", run_plain, false},
    {"glob", "file_glob", run_plain, false},
    {"grep", "file_grep", run_plain, false},
};

const struct tool *tools_find(const char *name)
{
    for (size_t i = 0; i < COUNT(tools); i++)
        if (!strcmp(tools[i].name, name))
            return &tools[i];
    return NULL;
}

json_t *tools_list(void)
{
    json_t *list = must(json_loads(embedded_find("server/adapters/mcp/tools.json")->data, 0, NULL));
    json_auto_t *shared = json_take(list, "every_tool");
    size_t i;
    json_t *tool;
    json_array_foreach (json_get(list, "tools"), i, tool)
        json_object_update(json_get(json_get(tool, "inputSchema"), "properties"), shared);
    return list;
}

/* Whoever names a thread acts as that thread, which is its scope's primary owner. */
static void on_scope(struct call *call, const struct error *err, json_t *scope)
{
    struct tool_run *run = CALL_CONTEXT(call, struct tool_run);
    if (err) {
        finish(call, err, NULL);
        return;
    }
    json_object_set(run->params, "scope", json_get(scope, "id"));
    if (!run->bound_owner && !json_get(run->params, "paddock_owner") &&
        !json_get(run->params, "paddock_thread")) {
        json_object_set(run->params, "paddock_owner", json_get(scope, "primary_owner_id"));
        json_object_set(run->params, "paddock_thread", json_get(scope, "thread_id"));
    }
    run->tool->run(call);
}

/* Models often send null for an argument that they mean to leave out. */
static void drop_nulls(json_t *arguments)
{
    const char *key;
    json_t *value;
    void *spare;
    json_object_foreach_safe (arguments, spare, key, value) {
        if (json_is_null(value))
            json_object_del(arguments, key);
    }
}

static json_t *claims_of(const struct http_request *http)
{
    static const char *const headers[][2] = {{"Paddock-Owner", "paddock_owner"},
                                             {"Paddock-Thread", "paddock_thread"},
                                             {"Paddock-Lock-Operation", "paddock_lock_operation"}};
    json_t *params = json_object();
    for (size_t i = 0; i < COUNT(headers); i++) {
        const char *value = http_header(http, headers[i][0]);
        if (value)
            json_object_set_new(params, headers[i][1], json_from_bytes(value, strlen(value)));
    }
    return params;
}

void tools_run(struct call *call, const struct tool *tool, json_t *arguments, const json_t *caller,
               void (*done)(struct call *call, json_t *result))
{
    static const struct call_sink sink = {.on_reply = on_scope};
    struct tool_run *run = CALL_CONTEXT_NEW(call, struct tool_run, clear);
    *run = (struct tool_run){
        .tool = tool, .arguments = arguments ? json_incref(arguments) : json_object(), .done = done};
    drop_nulls(run->arguments);
    json_auto_t *scope = json_take(run->arguments, "scope_id");
    json_auto_t *thread = json_take(run->arguments, "thread_id");
    json_auto_t *wait = json_take(run->arguments, "wait_seconds");
    run->params = claims_of(call->http);
    run->bound_owner = json_get(caller, "owner_id");
    run->wait_seconds =
        wait && json_number_value(wait) < WAIT_SECONDS_MAX ? json_number_value(wait) : WAIT_SECONDS_MAX;
    json_object_set(run->params, "scope", scope ? scope : json_get(caller, "scope_id"));
    if (wait && (!json_is_number(wait) || run->wait_seconds < 0))
        refuse(call, "wait_seconds must be a number from 0 to 50.");
    else if (scope && thread)
        refuse(call, "Give scope_id or thread_id, not both.");
    else if (thread && !json_get(caller, "scope_id") && !run->tool->by_command)
        call_sub(
            call, "scope_create",
            json_pack("{s:O*}", "paddock_lock_operation", json_get(run->params, "paddock_lock_operation")),
            json_pack("{s:O}", "thread_id", thread), NULL, &sink);
    else if (json_get(run->params, "scope") || run->tool->by_command)
        run->tool->run(call);
    else
        refuse(call, "Say where: give thread_id (any name for this conversation) or scope_id.");
}
