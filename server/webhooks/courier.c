#include "server/webhooks/courier.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/net/address_guard.h"
#include "paddock/net/lookup.h"
#include "server/database/database.h"
#include "server/webhooks/attempt.h"

#include <sys/param.h>

#define COURIERS_MAX 1024 /* webhooks that have been failing get only half of these */
#define CLAIM_MAX 100
#define CLAIM_SECONDS 0.5
#define LEASE_SECONDS (ATTEMPT_SECONDS + 5)

struct courier {
    LIST_ENTRY(courier) link;
    json_t *claim; /* {tenant_id, id, lease} */
    json_t *event; /* {id, type} of the attempt under way */
    struct attempt *attempt;
    double asked_at;
};

static LIST_HEAD(, courier) couriers;
static long count, give_up_seconds;
static struct timer *poll_timer;
static bool stopping, claiming;

static void dismiss(struct courier *courier)
{
    LIST_REMOVE(courier, link);
    count--;
    json_decref(courier->claim);
    json_decref(courier->event);
    free(courier);
}

static void on_step(void *arg, const struct error *failure, const struct result *result);

/* Stores the last attempt, which is taken and may be NULL, and asks for the next event. It waits in the
 * tenant's own lane, so a tenant's many events hold up nobody else. */
static void step(struct courier *courier, json_t *attempt)
{
    json_t *request = json_pack("{s:o*,s:b,s:i,s:I}", "attempt", attempt, "go_on", !stopping, "lease_seconds",
                                LEASE_SECONDS, "give_up_seconds", (json_int_t)give_up_seconds);
    json_object_update(request, courier->claim);
    courier->asked_at = loop_now();
    database_call(json_str(courier->claim, "tenant_id"), "webhook_step", request, NULL, 0, on_step, courier);
}

static void on_attempt(void *arg, const struct attempt_outcome *outcome)
{
    struct courier *courier = arg;
    courier->attempt = NULL;
    step(courier, json_pack("{s:o,s:i,s:s?,s:f,s:f}", "event", TAKE(courier->event), "status",
                            (int)outcome->status, "error", outcome->error, "seconds", outcome->seconds,
                            "retry_after", outcome->retry_after));
}

static int begin(struct courier *courier, const json_t *next, struct error *err)
{
    struct attempt_order order = {.tenant_id = json_str(courier->claim, "tenant_id"),
                                  .webhook_id = json_str(courier->claim, "id"),
                                  .pin = json_get(next, "pin"),
                                  .event = json_get(next, "event")};
    const char *id, *type;
    if (json_parse(next, "a webhook's next event", err, "{s:s,s:s,s:s,s:{s:s,s:s}}", "tenant", &order.tenant,
                   "url", &order.url, "sealed", &order.sealed, "event", "id", &id, "type", &type))
        return -1;
    courier->event = json_pack("{s:s,s:s}", "id", id, "type", type);
    courier->attempt = attempt_start(&order, ATTEMPT_SECONDS, on_attempt, courier);
    return 0;
}

/* After a failure of the database the lease runs out, and the event is sent again. */
static void on_step(void *arg, const struct error *failure, const struct result *result)
{
    struct courier *courier = arg;
    const json_t *next = failure ? NULL : json_get(result->more, "next");
    struct error err;
    if (!next) {
        dismiss(courier);
    } else if (stopping || loop_now() + ATTEMPT_SECONDS > courier->asked_at + LEASE_SECONDS) {
        step(courier, NULL); /* an attempt must end before its lease does, or events could cross */
    } else if (begin(courier, next, &err)) {
        log_error("%s", err.detail);
        dismiss(courier);
    }
}

static void on_claimed(void *arg, const struct error *failure, const struct result *result)
{
    size_t i;
    json_t *claim, *claims = failure ? NULL : json_get(result->more, "claims");
    claiming = false;
    json_array_foreach (claims, i, claim) {
        struct courier *courier = xcalloc(sizeof *courier);
        courier->claim = json_incref(claim);
        LIST_INSERT_HEAD(&couriers, courier, link);
        count++;
        step(courier, NULL);
    }
    if (!stopping)
        timer_set(poll_timer, json_array_size(claims) == CLAIM_MAX ? 0 : CLAIM_SECONDS);
}

static void claim_due(void *arg)
{
    claiming = true;
    database_call(DATABASE_LANE_SYSTEM, "webhook_claim",
                  json_pack("{s:i,s:b,s:i}", "most", (int)MIN(CLAIM_MAX, COURIERS_MAX - count), "failing_too",
                            count < COURIERS_MAX / 2, "lease_seconds", LEASE_SECONDS),
                  NULL, 0, on_claimed, NULL);
}

int courier_open(const struct courier_settings *settings, struct error *err)
{
    if (address_guard_open(settings->pins, settings->blocks, err) ||
        lookup_open(settings->nameservers, settings->resolv_conf, err))
        return -1;
    attempt_open(settings->ca_file);
    give_up_seconds = settings->give_up_seconds;
    poll_timer = timer_new(claim_due, NULL);
    timer_set(poll_timer, CLAIM_SECONDS);
    return 0;
}

void courier_stop(bool now)
{
    stopping = true;
    timer_stop(poll_timer);
    for (struct courier *courier = LIST_FIRST(&couriers), *next; courier && now; courier = next) {
        next = LIST_NEXT(courier, link);
        if (courier->attempt) {
            attempt_cancel(TAKE(courier->attempt));
            step(courier, NULL);
        }
    }
}

bool courier_is_busy(void)
{
    return count || claiming;
}

void courier_close(void)
{
    timer_free(TAKE(poll_timer));
    attempt_close();
    lookup_close();
    address_guard_close();
}
