#include "worker/sandbox/pool.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/disks/disk.h"
#include "worker/sandbox/instance.h"
#include "worker/sandbox/room.h"

#include <string.h>
#include <unistd.h>

#define REFILL_SECONDS 0.05 /* lets the command that took a blank go first */
#define UNUSED_SECONDS 3600

static struct kind {
    struct description *description; /* NULL if the place is free */
    double asked_at;
    bool wanted; /* it was asked for more than once */
} kinds[4];

static const struct error unwanted = {"conflict", "The pool has no more use for it."};
static struct timer *refill;
static struct waiter starting; /* one at a time */

static bool is_of(const struct sandbox *sandbox, const struct kind *kind)
{
    return sandbox->description == kind->description && kind->description &&
           record_is_blank(sandbox->scope_id) && !sandbox->erase &&
           (sandbox->state == SANDBOX_READY || sandbox->state == SANDBOX_STARTING);
}

static void forget(struct kind *kind)
{
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link)
        if (sandbox->description && sandbox->description == kind->description)
            instance_erase(sandbox, &unwanted);
    description_release(kind->description);
    *kind = (struct kind){0};
}

/* After a failure, the next scope that asks sets the refilling off again. */
static void on_started(void *arg, const struct error *err)
{
    if (!err && refill)
        timer_set(refill, 0);
}

static void start_blank(const struct kind *kind)
{
    char id[ID_SIZE];
    record_blank_id(id);
    struct sandbox *blank = sandbox_new(id);
    blank->description = description_hold(kind->description);
    sandbox_wait(blank, &starting, on_started, NULL);
}

static void start_one(void *arg)
{
    for (struct kind *kind = kinds; !starting.sandbox && kind < kinds + COUNT(kinds); kind++) {
        const struct sandbox *sandbox;
        long count = 0;
        TAILQ_FOREACH (sandbox, &sandboxes, link)
            count += is_of(sandbox, kind);
        if (kind->wanted && count < settings.pool)
            start_blank(kind);
    }
}

/* A new kind takes the place of the least useful. */
static struct kind *note_demand(const struct description *wanted)
{
    struct kind *kind, *least = kinds;
    for (kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        if (kind->description && !strcmp(kind->description->kind, wanted->kind))
            break;
        if (kind->wanted != least->wanted ? !kind->wanted : kind->asked_at < least->asked_at)
            least = kind;
    }
    if (kind < kinds + COUNT(kinds)) {
        kind->wanted = true;
    } else {
        forget(kind = least);
        kind->description = description_of_blank(wanted);
    }
    kind->asked_at = loop_now();
    return kind;
}

struct sandbox *pool_take(const struct description *wanted)
{
    struct sandbox *blank;
    struct error err;
    if (!settings.pool || wanted->has_disk || wanted->base || wanted->memories.id ||
        !access(DISK_PATH("disks", wanted->scope_id), F_OK) || room_check(wanted, &err))
        return NULL;
    const struct kind *kind = note_demand(wanted);
    timer_within(refill, REFILL_SECONDS);
    TAILQ_FOREACH (blank, &sandboxes, link)
        if (is_of(blank, kind) && blank->state == SANDBOX_READY && !blank->job && starting.sandbox != blank)
            break;
    return blank && instance_hand_over(blank, wanted) ? blank : NULL;
}

void pool_prune(const json_t *kept_images)
{
    for (struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (kind->description && (!json_lists(kept_images, kind->description->image) ||
                                  loop_now() - kind->asked_at > UNUSED_SECONDS))
            forget(kind);
}

void pool_open(void)
{
    refill = timer_new(start_one, NULL);
    /* The last worker's blanks may be of other settings. */
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link)
        if (record_is_blank(sandbox->scope_id))
            instance_erase(sandbox, &unwanted);
}

void pool_close(void)
{
    sandbox_unwait(&starting);
    timer_free(TAKE(refill));
    for (size_t i = 0; i < COUNT(kinds); i++)
        description_release(TAKE(kinds[i].description));
}
