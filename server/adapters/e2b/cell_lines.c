#include "server/adapters/e2b/cell_lines.h"

#include "paddock/base/loop.h"
#include "paddock/protocol/guest.h"
#include "server/adapters/e2b/adapter.h"
#include "server/base/large_json.h"
#include "server/call/call_offload.h"
#include "server/call/call_sub.h"

#include <string.h>
#include <time.h>

#define KEEPALIVE_SECONDS 5
#define TRUNCATED "\n[paddock: some of this cell's output passed its limit, and was dropped]\n"

static const struct {
    const char *mime, *name;
} formats[] = {
    {"text/plain", "text"},
    {"text/html", "html"},
    {"text/markdown", "markdown"},
    {"text/latex", "latex"},
    {"image/svg+xml", "svg"},
    {"image/png", "png"},
    {"image/jpeg", "jpeg"},
    {"application/pdf", "pdf"},
    {"application/javascript", "javascript"},
    {"application/json", "json"},
    {"application/vnd.paddock.table+json", "data"},
    {"application/vnd.paddock.chart+json", "chart"},
};

struct lines {
    char id[ID_SIZE];
    json_t *ended;   /* the cell's last record */
    bool has_error;  /* at most one error may be sent */
    json_t *waiting; /* lines that are behind one that is being printed */
    json_t *printing;
    char *printed;
    struct timer *silence;
};

static void clear(struct call *call)
{
    struct lines *lines = CALL_CONTEXT(call, struct lines);
    json_decref(lines->ended);
    json_decref(lines->waiting);
    json_decref(lines->printing);
    free(lines->printed);
    timer_free(lines->silence);
}

/* The JavaScript client decodes each packet by itself, so only ASCII is safe. */
static int print(void *context, struct error *err)
{
    struct lines *lines = context;
    lines->printed = must(json_dumps(lines->printing, JSON_COMPACT | JSON_ENSURE_ASCII));
    return 0;
}

static void write_printed(struct call *call)
{
    struct lines *lines = CALL_CONTEXT(call, struct lines);
    json_auto_t *line = TAKE(lines->printing);
    AUTO_FREE char *text = TAKE(lines->printed);
    if (call_is_over(call))
        return;
    evbuffer_add(call->stream, text, strlen(text));
    evbuffer_add(call->stream, "\n", 1);
    call_flush(call);
    timer_set(lines->silence, KEEPALIVE_SECONDS);
    if (json_is(line, "type", "end_of_execution"))
        call_end(call);
}

static void write_waiting(struct call *call);

static void on_printed(struct call *call)
{
    write_printed(call);
    write_waiting(call);
}

static void write_waiting(struct call *call)
{
    struct lines *lines = CALL_CONTEXT(call, struct lines);
    while (!lines->printing && json_array_size(lines->waiting)) {
        lines->printing = json_incref(json_array_get(lines->waiting, 0));
        json_array_remove(lines->waiting, 0);
        if (json_weight(lines->printing) > LARGE_JSON_PRINT)
            call_offload(call, OFFLOAD_COMPUTE, print, on_printed);
        else if (!print(lines, NULL))
            write_printed(call);
    }
}

/* Takes the members, which may be NULL. */
static void send_line(struct call *call, const char *type, json_t *members)
{
    json_t *line = members ? members : json_object();
    json_object_set_new(line, "type", json_string(type));
    json_array_append_new(CALL_CONTEXT(call, struct lines)->waiting, line);
    write_waiting(call);
}

static void on_silence(void *call)
{
    if (call_backlog(call))
        timer_set(CALL_CONTEXT(call, struct lines)->silence, KEEPALIVE_SECONDS);
    else
        send_line(call, "keepalive", NULL);
}

static void send_text(struct call *call, const char *stream, const char *text, size_t size)
{
    char day[32];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(day, sizeof day, "%FT%T", gmtime_r(&now.tv_sec, &(struct tm){0}));
    send_line(call, stream,
              json_pack("{s:o,s:o}", "text", json_from_bytes(text, size), "timestamp",
                        json_sprintf("%s.%06ldZ", day, now.tv_nsec / 1000)));
}

/* A string is given without the quotes of its representation. */
static json_t *unquoted(json_t *value)
{
    const char *text = json_string_value(value);
    size_t size = json_string_length(value);
    bool quoted = size > 1 && (*text == '\'' || *text == '"') && text[size - 1] == *text;
    return quoted ? json_stringn_nocheck(text + 1, size - 2) : json_incref(value);
}

static json_t *result_of(const json_t *event)
{
    json_t *extra = json_copy(json_get(event, "data"));
    json_t *result = json_pack("{s:b,s:o}", "is_main_result", json_flag(event, "main"), "extra", extra);
    for (size_t i = 0; i < COUNT(formats); i++) {
        json_auto_t *content = json_take(extra, formats[i].mime);
        json_object_set_new(result, formats[i].name,
                            strcmp(formats[i].name, "text") ? json_incref(content) : unquoted(content));
    }
    return result;
}

/* Takes `error`. */
static void send_error(struct call *call, json_t *error)
{
    struct lines *lines = CALL_CONTEXT(call, struct lines);
    json_auto_t *owned = error;
    if (json_is(error, "name", GUEST_DEAD_KERNEL))
        json_object_set_new(error, "name", json_string("ContextRestarting"));
    if (!lines->has_error)
        send_line(call, "error", json_incref(owned));
    lines->has_error = true;
}

static void on_event(struct call *call, const char *name, json_t *data)
{
    size_t size;
    if (!strcmp(name, "stdout") || !strcmp(name, "stderr")) {
        AUTO_FREE char *text = json_unbase64(json_get(data, "data"), &size);
        send_text(call, name, text, text ? size : 0);
    } else if (!strcmp(name, "result")) {
        send_line(call, "result", result_of(data));
    } else if (!strcmp(name, "exception")) {
        send_error(call, json_copy(data));
    } else if (!strcmp(name, "exit")) {
        CALL_CONTEXT(call, struct lines)->ended = json_incref(data);
    }
}

/* A sandbox that was killed must break the connection, since a clean end would look like success. */
static void conclude(struct call *call, const struct error *err, json_t *scope)
{
    const json_t *cell = CALL_CONTEXT(call, struct lines)->ended;
    if (e2b_away(call, err, scope))
        return;
    if (json_flag(cell, "truncated") || json_flag(cell, "output_pruned"))
        send_text(call, "stderr", TRUNCATED, strlen(TRUNCATED));
    if (!json_is(cell, "state", "exited"))
        send_error(call,
                   json_pack("{s:s,s:o,s:s}", "name",
                             json_is(cell, "state", "lost") ? GUEST_DEAD_KERNEL : "ExecutionAborted", "value",
                             json_get(cell, "error")
                                 ? json_incref(json_get(cell, "error"))
                                 : json_sprintf("The cell's state is %s.", json_str(cell, "state")),
                             "traceback", ""));
    if (json_get(cell, "execution_count"))
        send_line(call, "number_of_executions",
                  json_pack("{s:O}", "execution_count", json_get(cell, "execution_count")));
    send_line(call, "end_of_execution", NULL);
}

static void on_ended(struct call *call, const struct error *err, json_t *body)
{
    if (!err && json_is(CALL_CONTEXT(call, struct lines)->ended, "state", "cancelled"))
        e2b_sub(call, "scope_get", NULL, NULL, conclude);
    else
        conclude(call, err, NULL);
}

struct call *e2b_cell_stand_in(const struct call *call)
{
    struct call *stand_in = call_new(NULL);
    call_inherit(stand_in, call);
    stand_in->paid = call->paid;
    json_object_update(stand_in->params, call->params);
    return stand_in;
}

static void on_interrupted(struct call *stand_in, const struct error *err, json_t *cell)
{
    call_drop(stand_in);
}

void e2b_cell_interrupt(const struct call *call, const char *id)
{
    e2b_sub(e2b_cell_stand_in(call), "command_cancel", json_pack("{s:s}", "id", id), NULL, on_interrupted);
}

/* Hanging up is the only way in which E2B's clients interrupt a cell. They also do it at their timeout. */
static void on_gone(struct call *call)
{
    const struct lines *lines = CALL_CONTEXT(call, struct lines);
    if (!lines->ended)
        e2b_cell_interrupt(call, lines->id);
}

void e2b_cell_follow(struct call *call, const char *id)
{
    struct lines *lines = CALL_CONTEXT_NEW(call, struct lines, clear);
    *lines = (struct lines){.waiting = json_array(), .silence = timer_new(on_silence, call)};
    snprintf(lines->id, sizeof lines->id, "%s", id);
    call->on_gone = on_gone;
    call_header(call, "X-Accel-Buffering", "no");
    if (!call_stream(call, 200, "application/x-ndjson", HTTP_UNKNOWN_SIZE))
        return;
    send_line(call, "keepalive", NULL);
    call_sub(call, "command_events", e2b_params(call, json_pack("{s:s}", "id", id)), NULL, NULL,
             &(struct call_sink){.on_reply = on_ended, .on_event = on_event});
}
