#include "server/api/internal.h"

#include "paddock/base/log.h"
#include "paddock/http/link_server.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/version.h"
#include "server/api/enrolment.h"
#include "server/api/services.h"
#include "server/call/key_cache.h"
#include "server/database/pubsub.h"
#include "server/store/packs.h"
#include "server/store/store.h"
#include "server/workers/policy_secrets.h"
#include "server/workers/worker_call.h"
#include "server/workers/worker_version.h"

#include <string.h>

#define FRAME_MAX (8 * MIB)

struct endpoint {
    const char *path, *function;
    call_query_step *answer;
};

struct request {
    const struct endpoint *endpoint;
    struct link *link; /* by which a report came, until that is answered or the link closes */
};

/* Ends a call that came by a link. `err` is NULL if it succeeded. */
static void answer_on_link(struct call *call, const struct error *err, const json_t *body)
{
    struct link *link = TAKE(CALL_CONTEXT(call, struct request)->link);
    if (link && err)
        link_fail(link, err);
    else if (link)
        link_answer(link, body);
    call_drop(call);
}

static void answer_sync(struct call *call, const struct result *result)
{
    char token[SECRET_HEX_SIZE];
    const char *key_id;
    struct error err;
    if (json_parse(result->body, "the answer to a sync", &err, "{s:s}", "key_id", &key_id)) {
        call_fail(call, &err);
        return;
    }
    worker_token(key_id, token);
    json_object_set_new(result->body, "token", json_string(token));
    policy_secrets_open_list(json_get(result->body, "network"));
    call_reply_result(call, result);
}

static void answer_ask(struct call *call, const struct result *result)
{
    policy_secrets_open_member(result->body);
    call_reply_result(call, result);
}

/* Gives each command that has finished to the call that waits for it, which then needs no query. */
static int wake_callers(const struct result *result, struct error *err)
{
    size_t i;
    json_t *finished, *news;
    if (json_parse(result->more, "the outcome of a report", err, "{s:[],s:o}", "finished", "finished",
                   &finished))
        return -1;
    json_array_foreach (finished, i, news) {
        const char *id;
        if (json_is_null(news)) /* its output is large, or it had ended before */
            continue;
        if (json_parse(news, "a finished command", err, "{s:{s:s}}", "record", "id", &id))
            return -1;
        AUTO_FREE char *topic = xprintf("command:%s", id);
        pubsub_wake(topic, news);
    }
    return 0;
}

static int log_failures(const struct result *result, struct error *err)
{
    size_t i;
    json_t *failures, *fields;
    if (json_parse(result->more, "the outcome of a report", err, "{s:o}", "failures", &failures))
        return -1;
    json_array_foreach (failures, i, fields)
        log_fields("error", json_copy(fields), "%s",
                   json_flag(fields, "skipped")
                       ? "skipped an item of a worker's report, which cannot be stored"
                       : "deferred an item of a worker's report, which failed");
    return 0;
}

static void answer_report(struct call *call, const struct result *result)
{
    struct error err;
    if (log_failures(result, &err) || wake_callers(result, &err))
        call_fail(call, &err);
    else if (!call->http)
        answer_on_link(call, NULL, result->body);
    else
        call_reply_result(call, result);
}

static void answer_skill(struct call *call, const struct result *result)
{
    struct evbuffer *out = call_stream(call, 200, "application/octet-stream", result->size);
    if (out)
        evbuffer_add(out, result->data, result->size);
    call_end(call);
}

static const struct endpoint endpoints[] = {
    {"/internal/report", "worker_report", answer_report},
    {"/internal/sync", "worker_sync", answer_sync},
    {"/internal/ask", "worker_ask", answer_ask},
    {"/internal/skill", "worker_skill", answer_skill},
    {"/internal/services", "worker_services", services_answer_worker},
    {"/internal/snapshot", "worker_snapshot", packs_answer_worker},
};

static const struct endpoint *endpoint_of(const struct call *call)
{
    const struct request *request = CALL_CONTEXT(call, struct request);
    return request->endpoint;
}

static void on_done(void *arg, const struct error *err, const struct result *result)
{
    struct call *call = arg;
    if (err) {
        key_cache_learn(call, err);
        call_fail(call, err);
    } else {
        endpoint_of(call)->answer(call, result);
    }
    call_release(call);
}

static void ask_database(struct call *call, const struct frame *frame)
{
    call_hold(call);
    /* Each endpoint has a lane of its own, and reports have one for each tenant, so that no flood delays
     * commands' results. Other requests that name a tenant can wait long for a lock, so they go in the same
     * lane as that tenant's API calls. */
    const char *function = endpoint_of(call)->function;
    const char *tenant_id = json_str(frame->head, "tenant_id");
    AUTO_FREE char *lane = id_valid(tenant_id) && strcmp(function, "worker_report") != 0
                               ? xstrdup(tenant_id)
                               : xprintf("%s %.*s", function, ID_SIZE - 1, tenant_id);
    bool is_about_room = json_is(frame->head, "op", "reserve") || json_is(frame->head, "op", "save_failed");
    int64_t free_bytes = is_about_room ? store_free_bytes() : -1;
    database_call(lane, function,
                  json_pack("{s:s,s:i,s:O,s:o*}", "key_hash", call->key_hash, "protocol", PROTOCOL_VERSION,
                            "body", frame->head, "store_free_bytes",
                            free_bytes < 0 ? NULL : json_integer(free_bytes)),
                  frame->data, frame->size, on_done, call);
}

static void on_body(void *arg, struct evbuffer *body)
{
    struct call *call = arg;
    AUTO_FRAME struct frame frame = {0};
    struct error err;
    if (worker_version_refuse(call, endpoint_of(call)->answer == answer_sync))
        return;
    if (!body || frame_take(body, FRAME_MAX, &frame, &err) != 1)
        call_refuse(call, "invalid_request", "The body is not one frame of at most 8 MiB.");
    else
        ask_database(call, &frame);
}

static void fail_on_link(struct call *call, const struct error *err)
{
    answer_on_link(call, err, NULL);
}

static void on_link_closed(void *arg)
{
    CALL_CONTEXT((struct call *)arg, struct request)->link = NULL;
    call_drop(arg);
}

/* The database checks the key again with each report. */
static void on_link_request(struct link_request *given)
{
    struct call *call = call_new(NULL);
    struct request *request = CALL_CONTEXT_NEW(call, struct request, NULL);
    *request = (struct request){&endpoints[0], given->link};
    call->word_error = fail_on_link;
    secret_hash(given->bearer, call->key_hash);
    link_own(given->link, on_link_closed, call);
    if (strcmp(given->route, "/report") != 0 || given->size > FRAME_MAX)
        call_refuse(call, "invalid_request", "A worker's link carries only reports, of at most 8 MiB.");
    else
        ask_database(call, &given->frame);
}

static void open_link(struct call *call)
{
    struct http_request *http = call->http;
    if (worker_version_refuse(call, false))
        return;
    if (!http_header(http, "Upgrade")) {
        call_refuse(call, "invalid_request", "This route takes only an upgrade.");
        return;
    }
    call_drop(call);
    link_serve(http, on_link_request);
}

static void on_authenticated(struct call *call)
{
    http_read_body(call->http, FRAME_MAX, on_body);
}

bool internal_receive(struct call *call)
{
    if (!strcmp(http_path(call->http), LINK_PATH) && !strcmp(http_method(call->http), "GET")) {
        call_header(call, PROTOCOL_HEADER, PROTOCOL_VERSION_TEXT);
        key_cache_check(call, http_bearer(call->http), true, open_link);
        return true;
    }
    if (!strcmp(http_path(call->http), ENROLMENT_PATH) && !strcmp(http_method(call->http), "POST")) {
        enrolment_receive(call);
        return true;
    }
    for (size_t i = 0; i < COUNT(endpoints); i++) {
        if (!strcmp(http_path(call->http), endpoints[i].path) && !strcmp(http_method(call->http), "POST")) {
            struct request *request = CALL_CONTEXT_NEW(call, struct request, NULL);
            request->endpoint = &endpoints[i];
            call_header(call, PROTOCOL_HEADER, PROTOCOL_VERSION_TEXT);
            key_cache_check(call, http_bearer(call->http), true, on_authenticated);
            return true;
        }
    }
    return packs_receive(call);
}
