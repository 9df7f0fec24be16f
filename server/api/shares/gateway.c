#include "server/api/shares/gateway.h"

#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "server/api/shares/acting.h"
#include "server/api/shares/port_call.h"
#include "server/api/shares/port_pool.h"
#include "server/call/access_watch.h"
#include "server/call/call_query.h"
#include "server/database/pubsub.h"
#include "server/workers/admission_query.h"

#include <math.h>
#include <string.h>

#define VERDICT_SECONDS 15
#define ADMISSION_SECONDS 1 /* connections that are opened within this long share an admission */
#define REFUSAL_SECONDS 1   /* a refusal is reused for this long, since each query for one is audited */
#define UNUSED_SECONDS 60
#define SERVICE_SECONDS 60 /* the wait for a service to listen */
#define SERVICE_POLL_SECONDS 0.05
#define FRESH_SECONDS 0.5 /* no app closes a connection that has been idle for less */
#define TENANT_VISITORS_MAX 2048
#define VISITORS_MAX 1024
#define FAST_VISITORS 64 /* when a tenant has more visitors than this, new ones get small buffers */

/* A gateway's first admission is audited, and stands for all its requests. */
#define FLAGS (ROUTE_GATED | ROUTE_OWNED | ROUTE_PRIVATE_BODY)
#define PORT_ROUTE(flags)                                                                                    \
    {                                                                                                        \
        "GET", "/v1/scopes/{scope}/ports/{port}", "preview_open", "sandbox:execute", flags, NULL,            \
            "port_admit"                                                                                     \
    }
static const struct route first_route = PORT_ROUTE(FLAGS | ROUTE_AUDIT), later_route = PORT_ROUTE(FLAGS);

struct tenant {
    char id[ID_SIZE];
    size_t gateways, visitors;
    struct pacer *pacer;
};

struct gateway {
    TAILQ_ENTRY(gateway) link;
    char *name, *lane;
    const char *function;
    json_t *request;
    TAILQ_HEAD(, visitor) visitors;
    size_t visitor_count;
    struct tenant *tenant; /* NULL until it is known */
    struct port_pool pool;
    struct pubsub_listener topics[3];
    struct timer *timer;
    double used_at;

    struct call *asking; /* the query under way */
    bool is_overtaken;   /* something has changed since that was sent */
    struct call *as;     /* the last query that succeeded; connections are opened under its key */
    json_t *terms, *awaited_ports;
    struct admission *admission;
    struct error refusal;
    double allowed_until, admitted_until, refused_until, confirmed_at, ends_at;
    bool is_audited;
};

/* The context of `asking`. */
struct question {
    struct gateway *gateway; /* NULL if it has gone */
};

static const struct error crowded = {"rate_limited",
                                     "Too many requests are under way here. Try again shortly."};

static struct map by_name, tenants;
static TAILQ_HEAD(, gateway) gateways = TAILQ_HEAD_INITIALIZER(gateways);
static size_t visitor_count;

/* Connections ------------------------------------------------------------------------------------------- */

static void wait_for_verdict(struct visitor *visitor)
{
    visitor->state = VISITOR_WAITING;
    timer_set(visitor->gateway->timer, 0);
}

static bool awaits(const struct gateway *gateway, int port)
{
    size_t i;
    json_t *awaited;
    json_array_foreach (gateway->awaited_ports, i, awaited)
        if (!json_integer_value(awaited) || json_integer_value(awaited) == port)
            return true;
    return false;
}

static void on_dialled(void *arg, struct bufferevent *connection, const struct error *err)
{
    struct visitor *visitor = arg;
    struct gateway *gateway = visitor->gateway;
    port_call_free(TAKE(visitor->dial));
    if (connection) {
        visitor->state = VISITOR_CONNECTED;
        visitor->on_connected(visitor, connection, false);
    } else if (!strcmp(err->code, "port_closed") && awaits(gateway, visitor->port) &&
               loop_now() < visitor->first_dial + SERVICE_SECONDS) {
        wait_for_verdict(visitor);
    } else if (!strcmp(err->code, "worker_unavailable") && !visitor->has_retried) {
        visitor->has_retried = true; /* the sandbox may have been stopped since its admission */
        gateway->admitted_until = 0;
        wait_for_verdict(visitor);
    } else {
        visitor->on_refused(visitor, err);
    }
}

/* Returns false if the database must be asked first. */
static bool serve(struct visitor *visitor, double now)
{
    struct gateway *gateway = visitor->gateway;
    if (now >= gateway->allowed_until)
        return false;
    visitor->port = visitor->port ? visitor->port : (int)json_int(gateway->terms, "port");
    struct bufferevent *kept =
        visitor->wants_new
            ? NULL
            : port_pool_take(&gateway->pool, visitor->port, visitor->may_repeat ? INFINITY : FRESH_SECONDS);
    if (kept) {
        visitor->state = VISITOR_CONNECTED;
        visitor->on_connected(visitor, kept, true);
        return true;
    }
    if (now >= gateway->admitted_until)
        return false;
    /* The longer a service takes, the less often its port is tried. */
    double delay = visitor->first_dial ? fmin(SERVICE_POLL_SECONDS + (now - visitor->first_dial) / 10, 1) : 0;
    visitor->first_dial = visitor->first_dial ? visitor->first_dial : now;
    visitor->state = VISITOR_DIALLING;
    visitor->dial = port_call_new(gateway->as, gateway->admission, visitor->port, delay, on_dialled, visitor);
    return true;
}

/* The verdict ------------------------------------------------------------------------------------------- */

static struct gateway *asker_of(struct call *call)
{
    return CALL_CONTEXT(call, struct question)->gateway;
}

static void stop_asking(struct gateway *gateway)
{
    CALL_CONTEXT(gateway->asking, struct question)->gateway = NULL;
    call_drop(TAKE(gateway->asking));
    timer_set(gateway->timer, 0);
}

/* Visitors that are waiting get the refusal. Those that are being served go on if its cause will pass, as
 * with a lock, a rate limit, or a database that has not been away for long. */
static void on_refusal(struct call *call, const struct error *err)
{
    struct gateway *gateway = asker_of(call);
    int status = error_status(err->code);
    if (!gateway)
        return;
    double trusted_until = fmin(gateway->confirmed_at + ACCESS_UNCONFIRMED_SECONDS, gateway->ends_at);
    bool ends_all = (status < 500 && status != 423 && status != 429) || loop_now() >= trusted_until;
    stop_asking(gateway);
    gateway->refusal = *err;
    gateway->refused_until = gateway->is_overtaken ? 0 : loop_now() + REFUSAL_SECONDS;
    gateway->allowed_until = gateway->admitted_until = 0;
    port_pool_empty(&gateway->pool);
    TAILQ_FOREACH_SAFE (visitor, &gateway->visitors, link)
        if (visitor->state == VISITOR_WAITING ? !visitor->is_late : ends_all)
            visitor->on_refused(visitor, err);
}

/* If something changed during the query, its verdict serves only the visitors that came before the change.
 * Discarding it altogether would starve the previews of a tenant that makes changes all the time. */
static void allow(struct gateway *gateway)
{
    double now = loop_now();
    if (gateway->as)
        call_release(gateway->as);
    call_hold(gateway->as = gateway->asking);
    stop_asking(gateway);
    gateway->allowed_until = fmin(now + VERDICT_SECONDS, gateway->ends_at);
    TAILQ_FOREACH_SAFE (visitor, &gateway->visitors, link)
        if (visitor->state == VISITOR_WAITING && !visitor->is_late)
            serve(visitor, now);
    if (gateway->is_overtaken)
        gateway->allowed_until = gateway->admitted_until = 0;
}

static void on_admitted(struct call *call, const struct admission *admission, const struct result *result)
{
    struct gateway *gateway = asker_of(call);
    if (!gateway)
        return;
    admission_free(gateway->admission);
    json_decref(gateway->awaited_ports);
    gateway->admission = admission_copy(admission);
    gateway->awaited_ports = json_incref(result->body);
    gateway->admitted_until = loop_now() + ADMISSION_SECONDS;
    gateway->is_audited = true;
    allow(gateway);
}

static void on_rechecked(void *call, const struct result *result)
{
    if (result && asker_of(call))
        allow(asker_of(call));
}

static void on_change(void *arg, json_t *news)
{
    struct gateway *gateway = arg;
    gateway->is_overtaken = true;
    gateway->allowed_until = gateway->admitted_until = gateway->refused_until = 0;
    timer_set(gateway->timer, 0);
}

static void join_tenant(struct gateway *gateway, const char *id)
{
    struct tenant *tenant = map_get(&tenants, id);
    if (!tenant) {
        tenant = xcalloc(sizeof *tenant);
        snprintf(tenant->id, sizeof tenant->id, "%s", id);
        tenant->pacer = pacer_new();
        map_put(&tenants, tenant->id, tenant);
    }
    gateway->tenant = tenant;
    tenant->gateways++;
    tenant->visitors += gateway->visitor_count;
    pubsub_listen(&gateway->topics[0], "auth", id);
    pubsub_listen(&gateway->topics[1], "scope", json_str(gateway->terms, "scope_id"));
}

static struct visitor *first_waiting(const struct gateway *gateway)
{
    struct visitor *visitor;
    TAILQ_FOREACH (visitor, &gateway->visitors, link)
        if (visitor->state == VISITOR_WAITING)
            break;
    return visitor;
}

/* If no visitor is waiting, this only checks the maker's rights, which does not wake the sandbox. */
static void ask_as_maker(struct gateway *gateway, json_t *terms)
{
    static const struct admission_steps steps = {.on_admitted = on_admitted};
    struct call *call = gateway->asking;
    const struct visitor *waiting = first_waiting(gateway);
    const json_t *left = json_get(terms, "seconds_left");
    json_decref(gateway->terms);
    gateway->terms = json_incref(terms);
    gateway->confirmed_at = loop_now();
    gateway->ends_at = left ? loop_now() + json_number_value(left) : INFINITY;
    if (!gateway->tenant)
        join_tenant(gateway, call->tenant_id);
    json_int_t port = waiting && waiting->port ? waiting->port : json_int(terms, "port");
    json_object_update_new(call->params,
                           json_pack("{s:O,s:I}", "scope", json_get(terms, "scope_id"), "port", port));
    if (waiting)
        admission_query(call, call->body, &steps);
    else
        call_query_permit(call, call->params, on_rechecked, call);
}

static void on_found(void *arg, const struct error *failure, const struct result *result)
{
    struct call *call = arg;
    struct error err;
    if (failure || acting_adopt(call, result->more, &err))
        call_fail(call, failure ? failure : &err);
    else if (asker_of(call))
        ask_as_maker(asker_of(call), result->more);
    call_release(call);
}

static void ask(struct gateway *gateway)
{
    struct visitor *visitor;
    struct call *call = gateway->asking = call_new(NULL);
    CALL_CONTEXT_NEW(call, struct question, NULL)->gateway = gateway;
    call->route = gateway->is_audited ? &later_route : &first_route;
    call->word_error = on_refusal;
    call->paid = true;
    gateway->is_overtaken = false;
    TAILQ_FOREACH (visitor, &gateway->visitors, link)
        visitor->is_late = false;
    call_hold(call);
    database_call(gateway->tenant ? gateway->tenant->id : gateway->lane, gateway->function,
                  json_incref(gateway->request), NULL, 0, on_found, call);
}

/* The gateway ------------------------------------------------------------------------------------------- */

static void gateway_free(struct gateway *gateway)
{
    if (gateway->asking)
        stop_asking(gateway);
    if (gateway->as)
        call_release(gateway->as);
    if (gateway->tenant && !--gateway->tenant->gateways) {
        map_remove(&tenants, gateway->tenant->id);
        pacer_free(gateway->tenant->pacer);
        free(gateway->tenant);
    }
    for (size_t i = 0; i < COUNT(gateway->topics); i++)
        pubsub_leave(&gateway->topics[i]);
    TAILQ_REMOVE(&gateways, gateway, link);
    map_remove(&by_name, gateway->name);
    port_pool_close(&gateway->pool);
    timer_free(gateway->timer);
    admission_free(gateway->admission);
    json_decref(gateway->awaited_ports);
    json_decref(gateway->terms);
    json_decref(gateway->request);
    free(gateway->name);
    free(gateway->lane);
    free(gateway);
}

/* Does whatever is due, and sets the timer for what comes next. */
static void advance(void *arg)
{
    struct gateway *gateway = arg;
    double now = loop_now();
    if (gateway->asking)
        return;
    TAILQ_FOREACH_SAFE (visitor, &gateway->visitors, link) {
        if (visitor->state == VISITOR_WAITING && now < gateway->refused_until)
            visitor->on_refused(visitor, &gateway->refusal);
        else if (visitor->state == VISITOR_WAITING)
            serve(visitor, now);
    }
    if (now >= gateway->admitted_until)
        admission_free(TAKE(gateway->admission));
    double settled_until = fmax(gateway->allowed_until, gateway->refused_until);
    if (!gateway->visitor_count && (!gateway->tenant || now >= gateway->used_at + UNUSED_SECONDS))
        gateway_free(gateway);
    else if (first_waiting(gateway) || (gateway->visitor_count && now >= settled_until))
        ask(gateway);
    else
        timer_set(gateway->timer, now < settled_until ? settled_until - now : UNUSED_SECONDS);
}

struct gateway *gateway_find(const char *name)
{
    return map_get(&by_name, name);
}

struct gateway *gateway_new(const char *name, const char *lane, const char *function, json_t *request)
{
    struct gateway *gateway = xcalloc(sizeof *gateway);
    *gateway = (struct gateway){.name = xstrdup(name),
                                .lane = xstrdup(lane),
                                .function = function,
                                .request = request,
                                .timer = timer_new(advance, gateway)};
    for (size_t i = 0; i < COUNT(gateway->topics); i++)
        gateway->topics[i] = (struct pubsub_listener){.on_wake = on_change, .arg = gateway};
    pubsub_listen(&gateway->topics[2], "share", name);
    TAILQ_INIT(&gateway->visitors);
    port_pool_init(&gateway->pool);
    TAILQ_INSERT_TAIL(&gateways, gateway, link);
    map_put(&by_name, gateway->name, gateway);
    timer_set(gateway->timer, 0);
    return gateway;
}

static void let_in(void *visitor)
{
    if (!serve(visitor, loop_now()))
        wait_for_verdict(visitor);
}

void gateway_enter(struct gateway *gateway, struct visitor *visitor)
{
    if (gateway->visitor_count >= VISITORS_MAX ||
        (gateway->tenant && gateway->tenant->visitors >= TENANT_VISITORS_MAX)) {
        visitor->on_refused(visitor, &crowded);
        return;
    }
    visitor->gateway = gateway;
    visitor->is_late = gateway->asking && gateway->is_overtaken;
    TAILQ_INSERT_TAIL(&gateway->visitors, visitor, link);
    gateway->visitor_count++;
    visitor_count++;
    if (gateway->tenant)
        gateway->tenant->visitors++;
    gateway->used_at = loop_now();
    visitor->state = VISITOR_PACED;
    if (!gateway->tenant || gateway_step(visitor, let_in))
        let_in(visitor);
}

void gateway_reconnect(struct visitor *visitor)
{
    visitor->wants_new = true;
    wait_for_verdict(visitor);
}

void gateway_leave(struct visitor *visitor, struct bufferevent *connection)
{
    struct gateway *gateway = TAKE(visitor->gateway);
    if (!gateway)
        return;
    pacer_cancel(&visitor->pace);
    port_call_free(TAKE(visitor->dial));
    TAILQ_REMOVE(&gateway->visitors, visitor, link);
    gateway->visitor_count--;
    visitor_count--;
    if (gateway->tenant)
        gateway->tenant->visitors--;
    if (connection)
        port_pool_put(&gateway->pool, visitor->port, connection);
}

const json_t *gateway_terms(const struct visitor *visitor)
{
    return visitor->gateway->terms;
}

const char *gateway_tenant(const struct visitor *visitor)
{
    return visitor->gateway->tenant->id;
}

size_t gateway_high_water(const struct visitor *visitor)
{
    return visitor->gateway->tenant->visitors > FAST_VISITORS ? 16 * KIB : 256 * KIB;
}

bool gateway_step(struct visitor *visitor, void (*on_turn)(void *visitor))
{
    return pacer_step(visitor->gateway->tenant->pacer, &visitor->pace, on_turn, visitor);
}

bool gateway_is_pacing(const struct visitor *visitor)
{
    return visitor->pace.pacer;
}

size_t gateway_visitor_count(void)
{
    return visitor_count;
}

void gateway_close_all(void)
{
    TAILQ_FOREACH_SAFE (gateway, &gateways, link)
        gateway_free(gateway);
}
