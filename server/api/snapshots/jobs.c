/* Takes a job through its steps, each on the worker of a scope, and answers with the outcome of the last. */
#include "paddock/base/error_json.h"
#include "paddock/base/loop.h"
#include "server/api/snapshots/snapshots.h"
#include "server/call/access_watch.h"
#include "server/call/call_query.h"
#include "server/call/wait.h"
#include "server/store/store.h"
#include "server/workers/worker_call.h"

#include <string.h>

#define STEP_SECONDS 3000
#define TEND_SECONDS 2
#define PROGRESS_SECONDS 0.25

struct step {
    struct worker_address worker;
    json_t *order;
};

struct job {
    json_t *plan; /* the database's, from which the id and the steps are borrowed */
    const char *id;
    struct step *steps;
    size_t step_count, current;
    struct timer *tending; /* tells the database that this server is still at it */
};

static int parse_plan(struct job *job, struct error *err)
{
    json_t *steps, *worker;
    if (json_parse(job->plan, "a job's plan", err, "{s:s,s:[{}],s:o}", "job_id", &job->id, "steps", "steps",
                   &steps))
        return -1;
    job->step_count = json_array_size(steps);
    job->steps = xcalloc(job->step_count * sizeof *job->steps);
    for (size_t i = 0; i < job->step_count; i++)
        if (json_parse(json_array_get(steps, i), "a job's step", err, "{s:o,s:{},s:o}", "worker", &worker,
                       "order", "order", &job->steps[i].order) ||
            worker_address_parse(worker, &job->steps[i].worker, err))
            return -1;
    return 0;
}

static void ask_for_progress(struct call *call, json_t *news);

static void on_progress(struct call *call, const struct http_reply *reply)
{
    if (call_is_over(call))
        return;
    if (json_get(reply->body, "phase"))
        call_event(call, NULL, "progress", json_incref(reply->body));
    wait_for(call, PROGRESS_SECONDS, ask_for_progress);
}

static void ask_for_progress(struct call *call, json_t *news)
{
    const struct job *job = CALL_CONTEXT(call, struct job);
    if (!call_is_over(call))
        worker_call(call, &job->steps[job->current].worker, "/snapshot",
                    json_pack("{s:s,s:s}", "kind", "progress", "job_id", job->id), NULL, 0, on_progress);
}

static void refuse_merge(struct call *call, json_t *conflicts)
{
    struct error err;
    fail(&err, "merge_conflict",
         "%lld path(s) changed on both sides in ways that do not merge, first %s. Nothing was changed. Make "
         "the two sides agree there, and merge again.",
         json_int(conflicts, "conflicts"),
         json_string_value(json_array_get(json_get(conflicts, "paths"), 0)));
    if (call->state != CALL_SENDING_EVENTS) {
        call_fail_with(call, &err, conflicts);
        return;
    }
    json_auto_t *message = error_to_json(&err);
    json_object_update(json_get(message, "error"), conflicts);
    call_event(call, NULL, "error", json_take(message, "error"));
    call_end(call);
}

static void send_patch(struct call *call, const json_t *encoded)
{
    size_t size = 0;
    AUTO_FREE char *patch = json_unbase64(encoded, &size);
    struct evbuffer *out = call_stream(call, 200, "text/x-diff", size);
    if (out)
        evbuffer_add(out, patch, size);
    call_end(call);
}

static void answer(struct call *call, json_t *outcome)
{
    if (json_get(outcome, "conflicts")) {
        refuse_merge(call, outcome);
    } else if (json_get(outcome, "patch")) {
        send_patch(call, json_get(outcome, "patch"));
    } else if (call->wants_events) {
        call_event(call, NULL, "result", json_incref(outcome));
        call_end(call);
    } else {
        call_reply(call, strcmp(call->route->operation, "snapshot_create") ? 200 : 201, outcome);
    }
}

static void tell_database(struct call *call, const char *function)
{
    const struct job *job = CALL_CONTEXT(call, struct job);
    database_call(call->tenant_id, function,
                  json_pack("{s:s,s:s}", "tenant_id", call->tenant_id, "job_id", job->id), NULL, 0, NULL,
                  NULL);
}

static void tend(void *arg)
{
    struct call *call = arg;
    tell_database(call, "snapshot_job_tend");
    timer_set(CALL_CONTEXT(call, struct job)->tending, TEND_SECONDS);
}

static void take_step(struct call *call);

static void on_step(struct call *call, const struct http_reply *reply)
{
    struct job *job = CALL_CONTEXT(call, struct job);
    if (reply->body && job->current + 1 < job->step_count) {
        job->current++;
        take_step(call);
        return;
    }
    timer_stop(job->tending);
    tell_database(call, "snapshot_job_end");
    if (reply->body)
        answer(call, reply->body);
    else
        call_fail(call, &reply->error);
}

static void take_step(struct call *call)
{
    const struct job *job = CALL_CONTEXT(call, struct job);
    const struct step *step = &job->steps[job->current];
    json_object_set_new(step->order, "seconds", json_integer(STEP_SECONDS));
    worker_call(call, &step->worker, "/snapshot", json_incref(step->order), NULL, 0, on_step);
}

static void clear(struct call *call)
{
    struct job *job = CALL_CONTEXT(call, struct job);
    timer_free(job->tending);
    json_decref(job->plan);
    free(job->steps);
}

static void on_begun(struct call *call, const struct result *result)
{
    struct error err;
    if (result->replayed || json_get(result->body, "checkpoint_id")) { /* restoring one takes no job */
        answer(call, result->body);
        return;
    }
    struct job *job = CALL_CONTEXT_NEW(call, struct job, clear);
    job->plan = json_incref(result->more);
    if (parse_plan(job, &err)) {
        call_fail(call, &err);
        return;
    }
    job->tending = timer_new(tend, call);
    timer_set(job->tending, TEND_SECONDS);
    take_step(call);
    if (call->wants_events && call->state != CALL_GONE) {
        call_events_begin(call);
        access_watch_start(call);
        wait_listen(call, "job", job->id);
        wait_for(call, PROGRESS_SECONDS, ask_for_progress);
    }
}

void snapshots_run(struct call *call)
{
    struct error err;
    if (store_require(&err))
        call_fail(call, &err);
    else
        call_query(call, on_begun);
}

void snapshots_changes(struct call *call)
{
    const char *accept = call->http ? http_header(call->http, "Accept") : NULL;
    json_object_set_new(call->params, "patch", json_boolean(accept && strcasestr(accept, "text/x-diff")));
    call->wants_events = false;
    snapshots_run(call);
}
