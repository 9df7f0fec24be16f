#include "server/call/body.h"

#include "server/base/large_json.h"
#include "server/call/call_query.h"
#include "server/call/contract.h"

#include <string.h>
#include <sys/param.h>

#define VALUES_MAX 50000
#define VALUE_COST 256 /* an empty jansson object: the most memory for the least text */

struct body_reading {
    struct call_hook hook;
    size_t limit, expected;
    bool admitted;
    call_step *next;
};

struct admitting {
    struct call *call;
    size_t size;
    call_step *next;
};

struct parsing {
    struct call *call;
    body_step *next;
};

/* The memory for a body: its bytes and one copy, which is parsed or on its way to a worker, and its values.
 */
static size_t cost(size_t size, size_t values)
{
    return 2 * size + MIN(values, VALUES_MAX) * VALUE_COST;
}

bool body_is_large(size_t size)
{
    return size > LARGE_JSON_PARSE;
}

static void on_checked(void *arg, const struct result *result)
{
    AUTO_FREE struct admitting *admitting = arg;
    if (result)
        call_reserve(admitting->call, cost(admitting->size, admitting->size / strlen("{},")),
                     admitting->next);
}

void body_admit(struct call *call, size_t size, call_step *next)
{
    /* The parameters of another protocol mean nothing to the database. */
    bool foreign = call->route->flags & ROUTE_FOREIGN;
    json_auto_t *params = foreign ? json_object() : json_copy(call->params);
    struct error err;
    if (!foreign && contract_check_params(call->route, params, &err)) {
        call_fail(call, &err);
        return;
    }
    json_object_del(params, "idempotency_key");
    struct admitting *admitting = xcalloc(sizeof *admitting);
    *admitting = (struct admitting){call, size, next};
    call_query_permit(call, params, on_checked, admitting);
}

static void refuse_size(struct call *call)
{
    call_refuse(call, "too_large", "The body is larger than 16 MiB. Send large data as a file.");
}

static void on_admitted(struct call *call);

static bool on_data(void *arg, const void *data, size_t size)
{
    struct call *call = arg;
    struct body_reading *reading = call->reading;
    size_t total = evbuffer_get_length(call->data) + size;
    if (total > reading->limit) {
        refuse_size(call);
    } else if (!size) {
        if (reading->admitted && total < reading->expected)
            call_charge(call, cost(total, total / strlen("{},")));
        reading->next(call);
    } else {
        evbuffer_add(call->data, data, size);
        if (reading->admitted || !body_is_large(total))
            return true;
        /* This chunked body has turned out to be large. Its size is unknown, so room is reserved for the
         * limit. */
        http_set_deadline(call->http, false);
        body_admit(call, reading->expected = reading->limit, on_admitted);
        return false;
    }
    return true;
}

static void read_on(struct call *call)
{
    http_set_deadline(call->http, true);
    http_read_stream(call->http, on_data);
}

static void on_admitted(struct call *call)
{
    call->reading->admitted = true;
    evbuffer_expand(call->data, call->reading->expected); /* one block, so that it is never copied whole */
    read_on(call);
}

static void on_gone(struct call *call)
{
    free(TAKE(call->reading));
}

void body_read(struct call *call, size_t limit, call_step *next)
{
    uint64_t declared = http_body_size(call->http);
    if (declared != HTTP_UNKNOWN_SIZE && declared > limit) {
        refuse_size(call);
        return;
    }
    struct body_reading *reading = call->reading = xcalloc(sizeof *reading);
    *reading = (struct body_reading){.hook = {.on_gone = on_gone}, .limit = limit, .next = next};
    call_add_hook(call, &reading->hook);
    call->data = must(evbuffer_new());
    if (declared != HTTP_UNKNOWN_SIZE && body_is_large(declared))
        body_admit(call, reading->expected = declared, on_admitted);
    else
        read_on(call);
}

static void on_parsed(void *arg, const struct large_json_parsed *parsed)
{
    AUTO_FREE struct parsing *parsing = arg;
    struct call *call = parsing->call;
    if (!call_is_over(call)) {
        if (body_is_large(parsed->size))
            call_charge(call, cost(parsed->size, parsed->values));
        parsing->next(call, parsed->value, parsed->value ? NULL : &parsed->error);
    }
    call_release(call);
}

void body_parse(struct call *call, struct evbuffer *text, size_t flags, body_step *next)
{
    struct parsing *parsing = xcalloc(sizeof *parsing);
    *parsing = (struct parsing){call, next};
    call_hold(call);
    large_json_parse(call->tenant_id, text, flags, VALUES_MAX, on_parsed, parsing);
}
