#include "worker/sandbox/pool.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/disks/disk.h"
#include "worker/disks/host_room.h"
#include "worker/runtime/container.h"
#include "worker/sandbox/demand.h"
#include "worker/sandbox/instance.h"
#include "worker/sandbox/room.h"
#include "worker/trees/base.h"

#include <string.h>
#include <unistd.h>

#define REFILL_SECONDS 0.05 /* lets the command that took a blank go first */
#define BURST_SECONDS 0.25  /* a burst is over when no scope has come for this long */
#define UNUSED_SECONDS 3600
#define SHORTAGE_SECONDS 10 /* memory counts as short for this long after it last was */

/* The two arrays go together. */
static struct demand demands[DEMAND_KINDS];
static struct kind {
    struct description *description; /* NULL if the place is free */
    bool failed;                     /* no more are started until a scope asks again */
} kinds[DEMAND_KINDS];

static const struct error unwanted = {"conflict", "The pool has no more use for it."};
static struct timer *tending;
static double short_until;
static struct waiter starting; /* one at a time */

static struct demand *demand_for(const struct kind *kind)
{
    return &demands[kind - kinds];
}

/* NULL unless it is a blank that is in the pool, or on its way there. */
static struct kind *kind_of(const struct sandbox *sandbox)
{
    if (!record_is_blank(sandbox->scope_id) || !sandbox->description || sandbox->erase ||
        (sandbox->state != SANDBOX_READY && sandbox != starting.sandbox))
        return NULL;
    for (struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (kind->description == sandbox->description)
            return kind;
    return NULL;
}

static void forget(struct kind *kind)
{
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link)
        if (kind_of(sandbox) == kind)
            instance_erase(sandbox, &unwanted);
    description_release(kind->description);
    demand_clear(demand_for(kind));
    *kind = (struct kind){0};
}

/* Only a scope may fetch a tree. */
static bool keep_bases(const struct description *blank)
{
    struct error ignored;
    if (!blank->base && !blank->template)
        return true;
    const struct image *image = image_find(blank->image, &ignored);
    return image && (!blank->base || base_keep(blank->base, image->user.uid, image->user.gid)) &&
           (!blank->template || base_keep(blank->template, image->user.uid, image->user.gid));
}

static void on_started(void *arg, const struct error *err)
{
    struct kind *kind = arg;
    kind->failed = err;
    timer_within(tending, 0);
}

static void start_blank(struct kind *kind)
{
    char id[ID_SIZE];
    record_blank_id(id);
    struct sandbox *blank = sandbox_new(id);
    blank->description = description_hold(kind->description);
    sandbox_wait(blank, &starting, on_started, kind);
}

/* Beyond its least size a kind waits until the processors are not needed by scopes that are starting. */
static bool may_grow(const struct kind *kind, long count, long scopes_starting)
{
    const struct demand *demand = demand_for(kind);
    if (count >= demand->allowed || kind->failed)
        return false;
    if (count >= settings.pool && (loop_now() < demand->asked_at + BURST_SECONDS ||
                                   2 * scopes_starting >= sysconf(_SC_NPROCESSORS_ONLN))) {
        timer_within(tending, BURST_SECONDS);
        return false;
    }
    return keep_bases(kind->description);
}

/* A blank beyond its kind's share stays until its place is needed. The shares shift during a burst, and
 * removing blanks just then would take the processors from the scopes that are starting. */
static void remove_surplus(long counts[DEMAND_KINDS], long places_needed)
{
    for (int i = 0; i < DEMAND_KINDS; i++)
        places_needed += counts[i] - demands[i].allowed;
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link) {
        const struct kind *kind = places_needed > 0 ? kind_of(sandbox) : NULL;
        if (kind && counts[kind - kinds] > demand_for(kind)->allowed) {
            counts[kind - kinds]--;
            places_needed--;
            instance_erase(sandbox, &unwanted);
        }
    }
}

/* Removes the blanks that are too many, and starts one for the kind that has the fewest. */
static void tend(void *arg)
{
    long counts[DEMAND_KINDS] = {0}, scopes_starting = 0;
    const struct sandbox *sandbox;
    int next = -1;
    demand_share(demands, loop_now() < short_until || !host_room_is_ample(loan_free_room()));
    TAILQ_FOREACH (sandbox, &sandboxes, link) {
        const struct kind *kind = kind_of(sandbox);
        if (kind)
            counts[kind - kinds]++;
        else
            scopes_starting += sandbox->state == SANDBOX_STARTING;
    }
    for (int i = 0; i < DEMAND_KINDS && !starting.sandbox; i++)
        if ((next < 0 || counts[i] < counts[next]) && may_grow(&kinds[i], counts[i], scopes_starting))
            next = i;
    remove_surplus(counts, next >= 0);
    if (next >= 0)
        start_blank(&kinds[next]);
}

static struct kind *kind_for(const struct description *wanted)
{
    struct kind *kind;
    for (kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (kind->description && description_fits(kind->description, wanted))
            return kind;
    forget(kind = &kinds[demand_place(demands, wanted->tenant_id) - demands]);
    kind->description = description_of_blank(wanted);
    return kind;
}

struct sandbox *pool_take(const struct description *wanted)
{
    struct sandbox *sandbox, *blank = NULL;
    struct error err;
    long ready = 0;
    if (!settings.pool || wanted->has_disk || (wanted->memories.id && !container_takes_mounts()) ||
        !access(DISK_PATH("disks", wanted->scope_id), F_OK) || room_check(wanted, &err))
        return NULL;
    struct kind *kind = kind_for(wanted);
    kind->failed = false;
    timer_within(tending, REFILL_SECONDS);
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (kind_of(sandbox) == kind && !sandbox->job && sandbox != starting.sandbox && !ready++)
            blank = sandbox;
    return demand_ask(demand_for(kind), wanted->tenant_id, ready, loop_now()) && keep_bases(wanted) &&
                   instance_hand_over(blank, wanted)
               ? blank
               : NULL;
}

void pool_prune(const json_t *kept_images)
{
    for (struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        struct demand *demand = demand_for(kind);
        if (kind->description && (!json_lists(kept_images, kind->description->image) ||
                                  loop_now() - demand->asked_at > UNUSED_SECONDS))
            forget(kind);
        demand_review(demand, loop_now());
        if (demand->size)
            timer_within(tending, REFILL_SECONDS);
    }
}

static bool is_tree(const char *named, const char *tree)
{
    return named && !strcmp(named, tree);
}

void pool_forget_base(const char *tree)
{
    for (struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (kind->description &&
            (is_tree(kind->description->base, tree) || is_tree(kind->description->template, tree)))
            forget(kind);
}

void pool_shrink(void)
{
    short_until = loop_now() + SHORTAGE_SECONDS;
    timer_within(tending, REFILL_SECONDS);
}

void pool_open(void)
{
    tending = timer_new(tend, NULL);
    /* The last worker's blanks may be of other settings. */
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link)
        if (record_is_blank(sandbox->scope_id))
            instance_erase(sandbox, &unwanted);
}

void pool_close(void)
{
    sandbox_unwait(&starting);
    timer_free(TAKE(tending));
    for (size_t i = 0; i < COUNT(kinds); i++) {
        description_release(TAKE(kinds[i].description));
        demand_clear(&demands[i]);
    }
}
