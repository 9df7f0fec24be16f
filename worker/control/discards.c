#include "worker/control/discards.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "worker/control/orders.h"
#include "worker/control/saves.h"
#include "worker/disks/holdings.h"
#include "worker/sandbox/custody.h"
#include "worker/uplink/tree_job.h"

#include <string.h>

#define UNMOUNT_SECONDS 5

struct discard {
    TAILQ_ENTRY(discard) link;
    struct copy *copy;
    struct job *job;
    bool holds;
};

static TAILQ_HEAD(, discard) discards = TAILQ_HEAD_INITIALIZER(discards);
static struct job_queue queue = {.width = 2};

static void destroy(struct discard *discard)
{
    job_cancel(discard->job);
    if (discard->holds)
        custody_let_go(discard->copy);
    TAILQ_REMOVE(&discards, discard, link);
    copy_release(discard->copy);
    free(discard);
}

/* Asks the database again, since the disk may have been placed back on this worker after the order was given.
 * That cannot happen from now on, because the copy is held. */
static int run(void *arg, json_t *result, struct error *err)
{
    const struct copy *copy = ((struct discard *)arg)->copy;
    AUTO_TREE_JOB struct tree_job job = {.scope_id = copy->id};
    json_auto_t *order = tree_job_ask(&job, "discard", NULL, NULL, 0, err);
    if (!json_flag(order, "due"))
        return order ? 0 : -1;
    if (disk_erase(COPY_PATH(copy), UNMOUNT_SECONDS, err))
        return -1;
    json_auto_t *noted = tree_job_ask(&job, "discard", json_pack("{s:b}", "done", true), NULL, 0, err);
    return noted ? 0 : -1;
}

static void on_done(void *arg, const json_t *result, const struct error *err)
{
    struct discard *discard = arg;
    discard->job = NULL;
    if (err)
        log_fields("error", json_pack("{s:s}", "disk_id", discard->copy->id),
                   "discard a disk: %s; trying again", err->detail);
    if (!copy_has_file(discard->copy))
        holdings_set(COPY_PATH(discard->copy), "", 0, 0);
    copy_reset(discard->copy);
    destroy(discard);
}

static bool is_in_use(const struct copy *copy)
{
    const struct copy_user *user;
    TAILQ_FOREACH (user, &copy->users, link) {
        const struct sandbox *sandbox = user->sandbox;
        if (sandbox->state != SANDBOX_STOPPED || sandbox->job || !TAILQ_EMPTY(&sandbox->waiters) ||
            !TAILQ_EMPTY(&sandbox->claims))
            return true;
    }
    return copy->asking || copy->holds;
}

static void on_slot(void *arg)
{
    struct discard *discard = arg;
    saves_interrupt(discard->copy->id);
    if (is_in_use(discard->copy)) {
        destroy(discard);
        return;
    }
    custody_hold(discard->copy);
    discard->holds = true;
    job_proceed(discard->job);
}

int discards_obey(const json_t *order, struct error *err)
{
    const char *id, *kind;
    json_int_t generation;
    struct discard *discard;
    if (json_parse(order, "it", err, "{s:s,s:s,s:I}", "id", &id, "kind", &kind, "generation", &generation))
        return -1;
    TAILQ_FOREACH (discard, &discards, link)
        if (!strcmp(discard->copy->id, id))
            return 0;
    struct copy *copy = copy_get(kind, id, "");
    if (!copy)
        return fail(err, "internal", "it names no disk");
    if (!strcmp(kind, "disks"))
        orders_stop(id, generation, true);
    discard = xcalloc(sizeof *discard);
    discard->copy = copy;
    TAILQ_INSERT_TAIL(&discards, discard, link);
    discard->job = job_start(&(struct job_spec){
        .queue = &queue, .run = run, .on_slot = on_slot, .on_done = on_done, .arg = discard});
    return 0;
}

void discards_close(void)
{
    TAILQ_FOREACH_SAFE (discard, &discards, link)
        destroy(discard);
}
