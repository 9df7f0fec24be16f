/* E2B's metrics, from a scope's samples. */
#include "server/adapters/e2b/adapter.h"

#include <math.h>
#include <string.h>
#include <time.h>

#define SANDBOXES_MAX 100
#define LAST_SECOND 253402300798 /* of the year 9999 */

static json_t *translate(const json_t *sample)
{
    struct tm taken = {0};
    strptime(json_str(sample, "taken_at"), "%Y-%m-%dT%H:%M:%S", &taken);
    double cpus = json_number_value(json_get(sample, "cpus"));
    double percent = fmin(100, 100 * json_number_value(json_get(sample, "cpus_used")) / cpus);
    return json_pack("{s:O,s:I,s:I,s:f,s:O,s:O,s:O,s:O,s:O}", "timestamp", json_get(sample, "taken_at"),
                     "timestampUnix", (json_int_t)timegm(&taken), "cpuCount", (json_int_t)ceil(cpus),
                     "cpuUsedPct", percent, "memUsed", json_get(sample, "memory_bytes"), "memTotal",
                     json_get(sample, "memory_limit_bytes"), "memCache", json_get(sample, "cache_bytes"),
                     "diskUsed", json_get(sample, "disk_bytes"), "diskTotal",
                     json_get(sample, "disk_limit_bytes"));
}

static void reply_with_none(struct call *call, const struct error *err, json_t *body)
{
    e2b_reply(call, json_array());
}

/* An E2B sandbox runs from when it is made, and Paddock's starts at its first use. So clients that wait for
 * a first sample would wait for ever. */
static void start_if_stopped(struct call *call, const struct error *err, json_t *scope)
{
    if (!err && !json_flag(scope, "paused") && json_is(json_get(scope, "sandbox"), "state", "stopped"))
        e2b_sub(call, "file_stat", NULL, json_pack("{s:s}", "path", "/"), reply_with_none);
    else
        reply_with_none(call, NULL, NULL);
}

static void on_samples(struct call *call, const struct error *err, json_t *page)
{
    size_t i;
    json_t *sample;
    if (e2b_failed(call, err))
        return;
    if (!json_array_size(json_get(page, "items"))) {
        e2b_sub(call, "scope_get", NULL, NULL, start_if_stopped);
        return;
    }
    json_t *metrics = json_array();
    json_array_foreach (json_get(page, "items"), i, sample)
        json_array_append_new(metrics, translate(sample));
    e2b_reply(call, metrics);
}

/* Adds Unix seconds, if they were given, to `params` as a time. False if they are no number. */
static bool add_time(json_t *params, const char *name, const char *seconds, int more)
{
    char text[32], *end;
    struct tm parts;
    if (!seconds)
        return true;
    double number = strtod(seconds, &end);
    if (*end || !(number >= 0 && number <= LAST_SECOND))
        return false;
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){(time_t)number + more}, &parts));
    return !json_object_set_new(params, name, json_string(text));
}

void e2b_metrics(struct call *call)
{
    json_auto_t *query = e2b_query(call), *params = json_object();
    if (add_time(params, "from", json_text(query, "start"), 0) &&
        add_time(params, "to", json_text(query, "end"), 1))
        e2b_sub(call, "scope_metrics", json_incref(params), NULL, on_samples);
    else
        call_refuse(call, "invalid_request", "\"start\" and \"end\" must be seconds since 1970.");
}

static void ask_next(struct call *call);

/* The call's `params` keep the ids that are left, and the samples so far. */
static void on_latest(struct call *call, const struct error *err, json_t *page)
{
    json_t *left = json_get(call->params, "left"), *sample = json_array_get(json_get(page, "items"), 0);
    bool gone = err && (!strcmp(err->code, "not_found") || !strcmp(err->code, "scope_deleted"));
    if (!gone && e2b_failed(call, err))
        return;
    if (sample)
        json_object_set_new(json_get(call->params, "latest"), json_string_value(json_array_get(left, 0)),
                            translate(sample));
    json_array_remove(left, 0);
    ask_next(call);
}

static void ask_next(struct call *call)
{
    const char *id = json_string_value(json_array_get(json_get(call->params, "left"), 0));
    if (!id) {
        e2b_reply(call, json_pack("{s:O}", "sandboxes", json_get(call->params, "latest")));
        return;
    }
    json_object_set_new(call->params, "scope", e2b_scope_id(id));
    e2b_sub(call, "scope_metrics", json_pack("{s:i}", "limit", 1), NULL, on_latest);
}

void e2b_metrics_of_many(struct call *call)
{
    json_auto_t *query = e2b_query(call);
    json_t *ids = json_array();
    json_object_update_new(call->params, json_pack("{s:o,s:{}}", "left", ids, "latest"));
    const char *text = json_str(query, "sandbox_ids");
    for (size_t size; *(text += strspn(text, ", ")); text += size)
        json_array_append_new(ids, json_from_bytes(text, size = strcspn(text, ", ")));
    if (json_array_size(ids) && json_array_size(ids) <= SANDBOXES_MAX)
        ask_next(call);
    else
        call_refuse(call, "invalid_request",
                    "\"sandbox_ids\" must have 1 to %d ids, with commas between them.", SANDBOXES_MAX);
}
