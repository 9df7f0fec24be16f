#include "worker/sandbox/demand.h"

#include "worker/base/settings.h"

#include <string.h>
#include <sys/param.h>

#define RUSH_SECONDS 1
#define FULL_KINDS 4 /* so many kinds fit at their least size, beside the room for bursts */

static long most_blanks(bool is_short)
{
    return FULL_KINDS * settings.pool + (is_short ? 0 : MIN(settings.pool_burst, settings.capacity));
}

static bool is_owned_by(const struct demand *demand, const char *owner)
{
    return demand->askers && !strcmp(demand->owner, owner);
}

static int count_kinds(const struct demand *all, const char *owner)
{
    int count = 0;
    for (int i = 0; i < DEMAND_KINDS; i++)
        count += is_owned_by(&all[i], owner);
    return count;
}

/* First a free place, then a kind that has no blanks, then one of the owner with the most; the oldest. */
static bool goes_before(const struct demand *all, const struct demand *one, const struct demand *other)
{
    if (!one->askers != !other->askers)
        return !one->askers;
    if (!one->size != !other->size)
        return !one->size;
    int more = count_kinds(all, one->owner) - count_kinds(all, other->owner);
    return more ? more > 0 : one->asked_at < other->asked_at;
}

struct demand *demand_place(struct demand all[DEMAND_KINDS], const char *tenant_id)
{
    bool has_enough = count_kinds(all, tenant_id) >= DEMAND_KINDS_OF_TENANT;
    struct demand *least = NULL;
    for (struct demand *each = all; each < all + DEMAND_KINDS; each++)
        if ((!has_enough || is_owned_by(each, tenant_id)) && (!least || goes_before(all, each, least)))
            least = each;
    return least;
}

void demand_clear(struct demand *demand)
{
    json_decref(demand->askers);
    *demand = (struct demand){0};
}

/* Says whether the tenant had asked just before. */
static bool note_asker(struct demand *demand, const char *tenant_id, double now)
{
    const char *asker;
    json_t *when;
    void *next;
    json_object_foreach_safe (demand->askers, next, asker, when)
        if (now - json_real_value(when) > RUSH_SECONDS)
            json_object_del(demand->askers, asker);
    bool rushes = json_object_get(demand->askers, tenant_id);
    json_object_set_new(demand->askers, tenant_id, json_real(now));
    return rushes;
}

bool demand_ask(struct demand *demand, const char *tenant_id, long ready, double now)
{
    bool is_new = !demand->askers;
    if (is_new) {
        *demand = (struct demand){.askers = json_object(), .reviewed_at = now};
        snprintf(demand->owner, sizeof demand->owner, "%s", tenant_id);
    } else if (strcmp(demand->owner, tenant_id) != 0) {
        *demand->owner = '\0';
    }
    /* A tenant in a rush leaves something for the others. */
    long kept = note_asker(demand, tenant_id, now) && !*demand->owner ? settings.pool / 2 : 0;
    bool served = ready > kept;
    if (!served && !is_new)
        demand->size =
            demand->size ? MIN(demand->size + 1, settings.pool + settings.pool_burst) : settings.pool;
    demand->spare = served ? MIN(demand->spare, ready - kept - 1) : 0;
    demand->asked_at = now;
    return served;
}

void demand_review(struct demand *demand, double now)
{
    if (!demand->size || now < demand->reviewed_at + DEMAND_REVIEW_SECONDS)
        return;
    demand->size = MAX(settings.pool, demand->size - (demand->spare + 1) / 2);
    demand->spare = demand->size;
    demand->reviewed_at = now;
}

void demand_share(struct demand all[DEMAND_KINDS], bool is_short)
{
    long of_owner[DEMAND_KINDS] = {0};
    for (int i = 0; i < DEMAND_KINDS; i++) {
        all[i].allowed = 0;
        if (is_short)
            all[i].size = MIN(all[i].size, settings.pool);
    }
    for (long left = most_blanks(is_short); left; left--) {
        int next = -1;
        for (int i = 0; i < DEMAND_KINDS; i++)
            if (all[i].allowed < all[i].size &&
                (next < 0 || (of_owner[i] != of_owner[next] ? of_owner[i] < of_owner[next]
                                                            : all[i].allowed < all[next].allowed)))
                next = i;
        if (next < 0)
            return;
        all[next].allowed++;
        for (int i = 0; i < DEMAND_KINDS; i++)
            of_owner[i] += is_owned_by(&all[i], all[next].owner);
    }
}
