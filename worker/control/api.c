#include "worker/control/api.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/secret.h"
#include "paddock/http/link_server.h"
#include "paddock/protocol/guest.h"
#include "paddock/protocol/version.h"
#include "worker/control/orders.h"
#include "worker/control/snapshot_jobs.h"
#include "worker/control/sync.h"
#include "worker/sandbox/channel.h"
#include "worker/sandbox/command.h"
#include "worker/sandbox/inherited.h"
#include "worker/sandbox/services.h"
#include "worker/sandbox/stream.h"

#include <string.h>

/* The guest is sent a request with the image's variables added, so its limit must be larger. */
_Static_assert(LINK_REQUEST_MAX + 4 * MIB <= GUEST_FRAME_MAX, "a guest takes what its worker does");

struct exchange {
    struct link *link;
    struct frame frame;
    size_t size; /* of the frame, with its head */
    struct sandbox *sandbox;
    struct waiter waiter;
    struct channel_call call;
};

static const struct stream_events stream_events = {.on_described = orders_want_described,
                                                   .on_busy_changed = sync_busy_changed};
static bool quiesced;

static void exchange_free(void *arg)
{
    AUTO_FREE struct exchange *exchange = arg;
    sandbox_unwait(&exchange->waiter);
    channel_drop_call(&exchange->call);
    frame_clear(&exchange->frame);
}

/* Frees the exchange. */
static void respond(void *arg, const struct error *err)
{
    struct exchange *exchange = arg;
    if (err)
        link_fail(exchange->link, err);
    else
        link_answer(exchange->link, NULL);
    exchange_free(exchange);
}

static int handle_command(struct exchange *exchange, struct error *err)
{
    struct command_request request;
    AUTO_DESCRIPTION struct description *description =
        description_parse(json_get(exchange->frame.head, "sandbox"), err);
    if (!description || command_parse(json_get(exchange->frame.head, "command"), &request, err))
        return -1;
    if (inherited_was_over(description, request.id))
        return fail(err, "conflict", "The command came too late, and never started. Run it again.");
    if (!command_is_over(description->scope_id, request.id)) {
        struct sandbox *sandbox = orders_want(description, err);
        if (!sandbox || command_submit(sandbox, description, &request, &exchange->frame, exchange->size, err))
            return -1;
    }
    respond(exchange, NULL);
    return 0;
}

static int handle_start(struct exchange *exchange, struct error *err)
{
    struct sandbox *sandbox = orders_want_described(json_get(exchange->frame.head, "sandbox"), err);
    if (!sandbox)
        return -1;
    if (json_flag(exchange->frame.head, "services"))
        services_note_due(sandbox);
    sandbox_wait(sandbox, &exchange->waiter, respond, exchange);
    exchange->waiter.only_reads = true;
    return 0;
}

static void on_controlled(void *arg, const struct error *err, json_int_t pid, struct bufferevent *connection)
{
    struct exchange *exchange = arg;
    if (err || !json_is(exchange->frame.head, "op", "pid")) {
        respond(exchange, err);
        return;
    }
    json_auto_t *body = json_pack("{s:I}", "pid", pid);
    link_answer(exchange->link, body);
    exchange_free(exchange);
}

static void send_control(void *arg, const struct error *why)
{
    struct exchange *exchange = arg;
    struct error err;
    if (why || sandbox_check_repeat(exchange->sandbox, exchange->frame.head, &err)) {
        respond(exchange, why ? why : &err);
        return;
    }
    exchange->call = (struct channel_call){.on_answer = on_controlled, .arg = exchange};
    channel_call(exchange->sandbox->channel, &exchange->call, exchange->frame.head, exchange->frame.data,
                 exchange->frame.size);
}

static int handle_control(struct exchange *exchange, struct error *err)
{
    const json_t *head = exchange->frame.head;
    if (!json_is(head, "op", "stdin") && !json_is(head, "op", "signal") && !json_is(head, "op", "resize") &&
        !json_is(head, "op", "pid"))
        return fail(err, "invalid_request", "op must be stdin, signal, resize or pid.");
    exchange->sandbox = sandbox_find(json_str(head, "scope_id"));
    /* The guest's receipts outlast their commands. */
    bool may_have_receipt =
        json_get(head, "once") && exchange->sandbox && exchange->sandbox->state == SANDBOX_READY;
    if (!may_have_receipt && !command_may_run(exchange->sandbox, json_str(head, "id")))
        return fail(err, "conflict", "The command is not running.");
    return sandbox_wait_with(exchange->sandbox, &exchange->waiter, exchange->size, send_control, exchange,
                             err);
}

/* A sandbox that is not running has no kernels, and is not started for this. */
static int handle_end_context(struct exchange *exchange, struct error *err)
{
    exchange->sandbox = sandbox_find(json_str(exchange->frame.head, "scope_id"));
    json_object_set_new(exchange->frame.head, "op", json_string("end_context"));
    if (exchange->sandbox && exchange->sandbox->state != SANDBOX_STOPPED &&
        !exchange->sandbox->guest_outdated)
        return sandbox_wait_with(exchange->sandbox, &exchange->waiter, exchange->size, send_control, exchange,
                                 err);
    respond(exchange, NULL);
    return 0;
}

static int handle_poke(struct exchange *exchange, struct error *err)
{
    json_t *policy = json_get(exchange->frame.head, "network");
    if (!policy)
        sync_now();
    else if (orders_set_policy(policy, err))
        return -1;
    respond(exchange, NULL);
    return 0;
}

static const struct {
    const char *path;
    int (*handle)(struct exchange *exchange, struct error *err);
} routes[] = {{"/commands", handle_command},
              {"/start", handle_start},
              {"/control", handle_control},
              {"/end-context", handle_end_context},
              {"/poke", handle_poke}};

static void on_request(struct link_request *request)
{
    struct error err = {"not_found", "A worker has no such route."};
    if (!sync_token()) { /* this link may have been opened by someone who had the old key */
        link_fail(request->link,
                  &(struct error){"worker_unavailable", "The worker's key was revoked or replaced."});
        return;
    }
    if (!strcmp(request->route, "/stream")) {
        stream_serve(request, &stream_events);
        return;
    }
    if (!strcmp(request->route, "/snapshot")) {
        snapshot_jobs_serve(request);
        return;
    }
    struct exchange *exchange = xcalloc(sizeof *exchange);
    *exchange = (struct exchange){.link = request->link, .frame = request->frame, .size = request->size};
    request->frame = (struct frame){0};
    link_own(request->link, exchange_free, exchange);
    size_t i = 0;
    while (i < COUNT(routes) && strcmp(request->route, routes[i].path) != 0)
        i++;
    if (i == COUNT(routes) || routes[i].handle(exchange, &err))
        respond(exchange, &err);
}

static int check_version(struct http_request *request, struct error *err)
{
    static bool logged;
    int version = protocol_parse(http_header(request, PROTOCOL_HEADER));
    http_add_header(request, PROTOCOL_HEADER, PROTOCOL_VERSION_TEXT);
    if (!protocol_differs(version))
        return 0;
    protocol_mismatch(err, "the worker", "the server", version);
    /* The caller has shown no token yet, so only the first is logged. */
    if (!logged)
        log_error("refused a call: %s", err->detail);
    logged = true;
    return -1;
}

static int dispatch(struct http_request *request, struct error *err)
{
    if (check_version(request, err))
        return -1;
    if (!sync_token() || quiesced)
        return fail(err, "worker_unavailable", "The worker is starting or stopping. Try again.");
    if (!secret_equal(http_bearer(request), sync_token()))
        return fail(err, "unauthenticated", "Only a Paddock server may call a worker.");
    if (strcmp(http_method(request), "GET") != 0 || strcmp(http_path(request), LINK_PATH) != 0)
        return fail(err, "not_found", "A worker has no such route.");
    link_serve(request, on_request);
    return 0;
}

void api_serve(struct http_request *request)
{
    struct error err;
    if (dispatch(request, &err))
        http_respond_problem(request, &err, NULL);
}

void api_quiesce(void)
{
    quiesced = true;
    link_server_quiesce();
}
