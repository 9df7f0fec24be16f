#include "server/api/enrolment.h"

#include "paddock/protocol/frame.h"
#include "paddock/protocol/version.h"
#include "server/database/database.h"

/* Small, because it is read before the token is checked. */
#define FRAME_MAX KIB

static void on_enrolled(void *arg, const struct error *err, const struct result *result)
{
    struct call *call = arg;
    if (err)
        call_fail(call, err);
    else
        call_reply_result(call, result);
    call_release(call);
}

static void on_body(void *arg, struct evbuffer *body)
{
    struct call *call = arg;
    AUTO_FRAME struct frame frame = {0};
    struct error err;
    int version = protocol_parse(http_header(call->http, PROTOCOL_HEADER));
    if (protocol_differs(version)) {
        protocol_mismatch(&err, "the server", "the worker", version);
        call_fail(call, &err);
    } else if (!body || frame_take(body, FRAME_MAX, &frame, &err) != 1) {
        call_refuse(call, "invalid_request", "The body is not one frame of at most 1 KiB.");
    } else {
        call_hold(call);
        database_call(DATABASE_LANE_STRANGERS, "worker_enrol",
                      json_pack("{s:s,s:{s:s,s:s}}", "key_hash", call->key_hash, "body", "name",
                                json_str(frame.head, "name"), "key_hash", json_str(frame.head, "key_hash")),
                      NULL, 0, on_enrolled, call);
    }
}

void enrolment_receive(struct call *call)
{
    const char *token = http_bearer(call->http);
    call_header(call, PROTOCOL_HEADER, PROTOCOL_VERSION_TEXT);
    if (!token) {
        call_refuse(call, "unauthenticated", "Send an enrolment token, as Authorization: Bearer TOKEN.");
        return;
    }
    secret_hash(token, call->key_hash);
    http_read_body(call->http, FRAME_MAX, on_body);
}
