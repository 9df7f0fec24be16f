#include "worker/sandbox/pool.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/disks/disk.h"
#include "worker/runtime/record.h"

#include <unistd.h>

#define REFILL_SECONDS 0.05 /* lets the command that took a blank go first */
#define UNUSED_SECONDS 3600

static struct kind {
    json_t *spec; /* {image, profile, limits}; NULL if the place is free */
    double asked_at;
    bool wanted; /* it was asked for more than once */
} kinds[4];

static struct timer *refill;
static struct waiter starting; /* one at a time */

static bool is_of(const struct sandbox *sandbox, const struct kind *kind)
{
    return sandbox->spec == kind->spec && kind->spec && record_is_blank(sandbox->scope_id) &&
           !sandbox->erase && (sandbox->state == SANDBOX_READY || sandbox->state == SANDBOX_STARTING);
}

static void forget(struct kind *kind)
{
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link)
        if (sandbox->spec && sandbox->spec == kind->spec)
            sandbox_discard(sandbox->scope_id, 0);
    json_decref(kind->spec);
    *kind = (struct kind){0};
}

/* After a failure, the next scope that asks sets the refilling off again. */
static void on_started(void *arg, const struct error *err)
{
    if (!err && refill)
        timer_set(refill, 0);
}

static void start_one(void *arg)
{
    for (struct kind *kind = kinds; !starting.sandbox && kind < kinds + COUNT(kinds); kind++) {
        const struct sandbox *sandbox;
        long count = 0;
        TAILQ_FOREACH (sandbox, &sandboxes, link)
            count += is_of(sandbox, kind);
        if (kind->wanted && count < settings.pool)
            sandbox_wait(sandbox_new_blank(kind->spec), &starting, on_started, NULL);
    }
}

/* A new kind takes the place of the least useful. */
static struct kind *note_demand(const json_t *spec)
{
    json_auto_t *asked = json_pack("{s:s,s:s,s:O?}", "image", json_str(spec, "image"), "profile",
                                   json_str(spec, "profile"), "limits", json_get(spec, "limits"));
    struct kind *kind, *least = kinds;
    for (kind = kinds; kind < kinds + COUNT(kinds) && !json_equal(kind->spec, asked); kind++)
        if (kind->wanted != least->wanted ? !kind->wanted : kind->asked_at < least->asked_at)
            least = kind;
    if (kind < kinds + COUNT(kinds)) {
        kind->wanted = true;
    } else {
        forget(kind = least);
        kind->spec = json_incref(asked);
    }
    kind->asked_at = loop_now();
    return kind;
}

struct sandbox *pool_find(const json_t *spec)
{
    struct sandbox *sandbox;
    if (!settings.pool || json_flag(spec, "has_disk") || json_get(spec, "base") ||
        json_get(spec, "memories") || !access(DISK_PATH("disks", json_str(spec, "scope_id")), F_OK))
        return NULL;
    const struct kind *kind = note_demand(spec);
    timer_within(refill, REFILL_SECONDS);
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (is_of(sandbox, kind) && sandbox->state == SANDBOX_READY && !sandbox->job &&
            starting.sandbox != sandbox)
            break;
    return sandbox;
}

void pool_sync(const json_t *answer)
{
    for (struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (kind->spec && (!json_lists(json_get(answer, "keep_images"), json_str(kind->spec, "image")) ||
                           loop_now() - kind->asked_at > UNUSED_SECONDS))
            forget(kind);
}

void pool_open(void)
{
    refill = timer_new(start_one, NULL);
    /* The last worker's blanks may be of other settings. */
    TAILQ_FOREACH_SAFE (sandbox, &sandboxes, link)
        if (record_is_blank(sandbox->scope_id))
            sandbox_discard(sandbox->scope_id, 0);
}

void pool_close(void)
{
    sandbox_unwait(&starting);
    timer_free(TAKE(refill));
    for (size_t i = 0; i < COUNT(kinds); i++)
        json_decref(TAKE(kinds[i].spec));
}
