/* One call of a tool. It is the context of a call of its own, since a batch has several, and since a command
 * must still be cancelled after its client has gone. */
#pragma once

#include "server/call/call.h"

/* Takes `result`, which is NULL if the request was cancelled. */
typedef void tool_run_done(struct call *client, json_t *id, json_t *result);

struct tool_run {
    /* For the tool's steps. */
    const char *operation;
    call_step *step;
    json_t *arguments;
    json_t *params;  /* the scope and the owner, for every sub-call */
    json_t *command; /* the record of the command that it has started */
    double wait_seconds;
    size_t output_max;
    bool bound_owner;
    /* If set, a cancellation calls this, which must lead to tool_run_end. Otherwise the run just ends. */
    call_step *undo;
    bool cancelled, ended;

    /* Only tool_run.c uses these. */
    struct call *call, *client;
    json_t *id;
    tool_run_done *done;
    bool outlives_client;
    struct cancellation_watch *watch;
    struct timer *ending;
    LIST_ENTRY(tool_run) link;
};

#define TOOL_RUN(call) CALL_CONTEXT(call, struct tool_run)

/* A run for the client's request `id`. `done` is called once, unless the client leaves first. */
struct call *tool_run_new(struct call *client, json_t *id, tool_run_done *done);
/* From now on only a notification cancels the run. The client's leaving does not. */
void tool_run_await_cancellation(struct call *call);
/* Says that the client has gone. */
void tool_run_leave(struct call *call);
/* Takes `result`. Only the first end counts. */
void tool_run_end(struct call *call, json_t *result);
void tool_run_close_all(void);
