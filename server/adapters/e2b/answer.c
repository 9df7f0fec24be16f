/* Answers in E2B's formats. Its REST calls and /files give an error's status as `code`; its Connect calls
 * give a word, and if they stream, give it in their last frame. */
#include "server/adapters/e2b/adapter.h"

#include <string.h>

/* The SDKs look for "was not found", and for the end of this sentence. */
#define GONE "The sandbox was not found: it is paused, or the sandbox was killed or reached its end of life"

struct wording {
    const char *native;
    int status;
    const char *word;
};

static const struct wording by_code[] = {
    {"unimplemented", 501, "unimplemented"},
    {"unsupported_type", 415, "unimplemented"},
    {"no_process", 404, "not_found"},
    {"already_exists", 409, "already_exists"},
    {"deadline_exceeded", 504, "deadline_exceeded"},
    {"is_directory", 400, "invalid_argument"},
    {"not_a_directory", 400, "invalid_argument"},
    {"scope_deleted", 404, "not_found"},
};

static const char *word_for(int status)
{
    switch (status) {
    case 400:
        return "invalid_argument";
    case 401:
        return "unauthenticated";
    case 403:
        return "permission_denied";
    case 404:
        return "not_found";
    case 409:
    case 423:
        return "failed_precondition";
    case 413:
    case 429:
    case 507:
        return "resource_exhausted";
    case 503:
        return "unavailable";
    default:
        return "internal";
    }
}

static struct wording wording_of(const struct error *err)
{
    for (size_t i = 0; i < COUNT(by_code); i++)
        if (!strcmp(by_code[i].native, err->code))
            return by_code[i];
    return (struct wording){err->code, error_status(err->code), word_for(error_status(err->code))};
}

/* Whether to answer that the sandbox is gone. That is for calls with an access token only: on the lifecycle's
 * routes a paused sandbox exists, and a missing one is 404. */
static bool is_gone(const struct call *call, const struct error *err)
{
    return json_get(call->params, "paddock_owner") &&
           (!strcmp(err->code, "scope_deleted") || !strcmp(err->code, "scope_paused") ||
            !strcmp(err->code, "not_found"));
}

void e2b_word_error(struct call *call, const struct error *err)
{
    if (!call->http || call_is_over(call))
        return;
    const char *path = http_path(call->http);
    bool gone = is_gone(call, err);
    bool connect = !strncmp(path, "/process.", 9) || !strncmp(path, "/filesystem.", 12);
    bool streams = connect && call->route && call->route->flags & (ROUTE_RAW | ROUTE_UPLOAD);
    struct wording wording = gone ? (struct wording){err->code, 502, "unavailable"} : wording_of(err);
    json_t *message = gone ? json_string(GONE) : json_from_bytes(err->detail, strlen(err->detail));
    json_auto_t *body = json_pack("{s:o,s:o}", "code",
                                  connect && (!gone || call->stream) ? json_string(wording.word)
                                                                     : json_integer(wording.status),
                                  "message", message);
    if (streams && (call->stream || (!gone && wording.status != 401 && wording.status != 415))) {
        e2b_stream_end(call, json_incref(body));
    } else if (call->stream) {
        http_abort(call->http);
    } else {
        if (!strcmp(err->code, "rate_limited") || wording.status == 503)
            call_header(call, "Retry-After", "1");
        call_reply(call, wording.status, body);
    }
}

bool e2b_failed(struct call *call, const struct error *err)
{
    if (err)
        e2b_word_error(call, err);
    return err;
}

bool e2b_away(struct call *call, const struct error *err, const json_t *scope)
{
    return e2b_failed(call, json_flag(scope, "paused") ? &(struct error){.code = "scope_paused"} : err);
}

void e2b_reply(struct call *call, json_t *body)
{
    call_reply(call, 200, body);
    json_decref(body);
}

void e2b_reply_empty(struct call *call, const struct error *err, json_t *body)
{
    if (!e2b_failed(call, err))
        e2b_reply(call, json_object());
}

void e2b_reply_done(struct call *call, const struct error *err, json_t *body)
{
    if (!e2b_failed(call, err))
        call_reply(call, 204, NULL);
}

void e2b_reply_page(struct call *call, const json_t *page,
                    json_t *(*describe)(const struct call *call, const json_t *item))
{
    size_t i;
    json_t *item, *items = json_array();
    json_array_foreach (json_get(page, "items"), i, item)
        json_array_append_new(items, describe(call, item));
    if (json_text(page, "next"))
        call_header(call, "X-Next-Token", json_text(page, "next"));
    e2b_reply(call, items);
}
