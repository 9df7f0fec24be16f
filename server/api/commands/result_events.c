#include "server/api/commands/result_events.h"

#include "server/api/commands/follower.h"
#include "server/api/commands/results.h"
#include "server/base/large_json.h"
#include "server/base/offload.h"

#include <string.h>

struct batch {
    struct call *call;
    call_step *resume;
    json_int_t number;
    struct evbuffer *text;
    json_t *events; /* each is [name, data, the data as text] */
};

static int prepare(void *arg, struct error *err)
{
    struct batch *batch = arg;
    json_auto_t *lines =
        results_parse((char *)evbuffer_pullup(batch->text, -1), evbuffer_get_length(batch->text));
    json_t *line;
    size_t i;
    json_array_foreach (lines, i, line) {
        json_t *exception = json_get(line, "exception"), *data = exception ? exception : line;
        AUTO_FREE char *text = json_print(data);
        json_array_append_new(batch->events,
                              json_pack("[s,O,s]", exception ? "exception" : "result", data, text));
    }
    return 0;
}

static void send_and_free(struct batch *batch)
{
    char id[24];
    json_t *event;
    size_t i;
    snprintf(id, sizeof id, "%lld", batch->number);
    json_array_foreach (batch->events, i, event)
        call_event_printed(batch->call, id, json_string_value(json_array_get(event, 0)),
                           json_array_get(event, 1), json_string_value(json_array_get(event, 2)));
    json_decref(batch->events);
    evbuffer_free(batch->text);
    free(batch);
}

static void on_prepared(void *arg, const struct error *err)
{
    struct call *call = ((struct batch *)arg)->call;
    call_step *resume = ((struct batch *)arg)->resume;
    if (err)
        call_fail(call, err);
    send_and_free(arg);
    if (!call_is_over(call))
        resume(call);
    call_release(call);
}

bool result_events_add(struct call *call, const struct record_event *chunk, call_step *resume)
{
    struct follower *follower = CALL_CONTEXT(call, struct follower);
    struct error err;
    if (!follower->results)
        follower->results = must(evbuffer_new());
    if ((follower->results_seen += chunk->size) > RESULTS_TEXT_MAX)
        return true;
    evbuffer_add(follower->results, chunk->data, chunk->size);
    size_t size = evbuffer_get_length(follower->results);
    call_charge(call, size);
    if (chunk->data[chunk->size - 1] != '\n')
        return true;
    struct batch *batch = xcalloc(sizeof *batch);
    *batch = (struct batch){call, resume, chunk->number, TAKE(follower->results), json_array()};
    if (size <= LARGE_JSON_PARSE && !prepare(batch, &err)) {
        send_and_free(batch);
        return true;
    }
    follower->after = chunk->number;
    call_hold(call);
    offload_start(OFFLOAD_COMPUTE, call->tenant_id, prepare, on_prepared, batch);
    return false;
}

bool result_events_are_midway(const struct call *call)
{
    return CALL_CONTEXT(call, struct follower)->results;
}
