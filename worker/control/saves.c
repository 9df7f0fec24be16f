#include "worker/control/saves.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "worker/control/save_job.h"
#include "worker/sandbox/custody.h"
#include "worker/uplink/report.h"

#include <math.h>
#include <sys/param.h>
#include <sys/stat.h>

#define TICK_SECONDS 1
#define QUIET_SECONDS 15 /* after the last call, or the last write */
#define BUSY_SECONDS 240 /* from the start of one save to the next, at most */
#define FIRST_RETRY_SECONDS 2
#define LONGEST_RETRY_SECONDS 60
#define URGENT_RETRY_SECONDS 0.05
#define BACKLOG_MAX 512   /* of saves that the database has asked for */
#define TENANT_BACKLOG 16 /* a tenant with this many gets no more reminders */

struct unsaved {
    TAILQ_ENTRY(unsaved) link;
    struct copy *copy;
    struct save_job *save;
    bool urgent;       /* a client waits for it */
    bool reopened;     /* since its save was started */
    bool reminded;     /* the database named it, and no save has been tried yet */
    bool unreported;   /* its last save ended as SAVE_UNREPORTED */
    double since;      /* when it was opened, or its last save was started */
    double called_at;  /* when a call was last seen at work; 0 if not since then */
    double written_at; /* the same for a write that reached its file */
    struct timespec modified;
    double retry_at, pause;
};

static TAILQ_HEAD(, unsaved) all = TAILQ_HEAD_INITIALIZER(all);
static struct map by_id;
static struct timer *tick; /* NULL once closed */
static void (*tell_saved)(void);

static struct unsaved *note(struct copy *copy)
{
    struct unsaved *unsaved = map_get(&by_id, copy->id);
    if (unsaved)
        return unsaved;
    unsaved = xcalloc(sizeof *unsaved);
    *unsaved = (struct unsaved){.copy = copy_keep(copy), .since = loop_now(), .called_at = loop_now()};
    TAILQ_INSERT_TAIL(&all, unsaved, link);
    map_put(&by_id, copy->id, unsaved);
    timer_within(tick, TICK_SECONDS);
    return unsaved;
}

static void forget(struct unsaved *unsaved)
{
    save_job_cancel(unsaved->save);
    TAILQ_REMOVE(&all, unsaved, link);
    map_remove(&by_id, unsaved->copy->id);
    copy_release(unsaved->copy);
    free(unsaved);
}

static void on_done(void *arg, enum save_outcome outcome)
{
    struct unsaved *unsaved = arg;
    unsaved->save = NULL;
    unsaved->unreported = outcome == SAVE_UNREPORTED;
    if (outcome == SAVE_INTERRUPTED) {
        unsaved->retry_at = loop_now() + (unsaved->urgent ? URGENT_RETRY_SECONDS : TICK_SECONDS);
        unsaved->since = -INFINITY;
        timer_within(tick, unsaved->retry_at - loop_now());
        return;
    }
    if (unsaved->urgent)
        tell_saved();
    unsaved->urgent = unsaved->reminded = false;
    unsaved->pause = outcome == SAVE_FAILED
                         ? fmin(fmax(2 * unsaved->pause, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
                         : 0;
    unsaved->retry_at = loop_now() + unsaved->pause;
    if (outcome == SAVE_FAILED)
        unsaved->since = -INFINITY;
    /* A disk that keeps failing and is not in use is forgotten here, so that many of them cost the worker
     * nothing. The database will remind the worker of it. */
    bool given_back = unsaved->pause >= LONGEST_RETRY_SECONDS && TAILQ_EMPTY(&unsaved->copy->users);
    if (given_back || (outcome == SAVE_CURRENT && !unsaved->reopened))
        forget(unsaved);
}

/* Background processes make no calls, so their work is noticed by the disk file's modification time. The
 * kernel writes their changes back within half a minute. */
static void look_for_writes(struct unsaved *unsaved)
{
    struct stat status;
    if (stat(COPY_PATH(unsaved->copy), &status) || (status.st_mtim.tv_sec == unsaved->modified.tv_sec &&
                                                    status.st_mtim.tv_nsec == unsaved->modified.tv_nsec))
        return;
    unsaved->modified = status.st_mtim;
    unsaved->written_at = loop_now();
}

static bool has_gone_quiet(double active_at)
{
    return active_at != 0 && loop_now() > active_at + QUIET_SECONDS;
}

/* Another save would find the same files, and could not seal them either. */
static bool awaits_results(const struct unsaved *unsaved)
{
    return unsaved->unreported && unsaved->copy->used_at < unsaved->since &&
           report_has_results(unsaved->copy->id);
}

static bool is_due(struct unsaved *unsaved)
{
    const struct copy *copy = unsaved->copy;
    const struct copy_user *user;
    bool awake = false, writable = false;
    TAILQ_FOREACH (user, &copy->users, link) {
        const struct sandbox *sandbox = user->sandbox;
        awake |= !TAILQ_EMPTY(&sandbox->waiters) || (sandbox->state != SANDBOX_STOPPED && !sandbox->asleep);
        writable |= custody_could_write(sandbox);
        if (!sandbox->asleep && sandbox_in_use(sandbox) && copy->open)
            unsaved->called_at = loop_now();
    }
    if (copy->used_at > unsaved->since)
        unsaved->called_at = fmax(unsaved->called_at, copy->used_at);
    if (!unsaved->urgent && awaits_results(unsaved))
        return false;
    if (unsaved->urgent || !awake || loop_now() > unsaved->since + BUSY_SECONDS)
        return true;
    if (!writable) /* also when the last process has ended since the last save */
        return unsaved->called_at == 0 || has_gone_quiet(unsaved->called_at);
    look_for_writes(unsaved);
    return has_gone_quiet(unsaved->called_at) || has_gone_quiet(unsaved->written_at);
}

static void on_tick(void *arg)
{
    struct unsaved *unsaved;
    TAILQ_FOREACH (unsaved, &all, link) {
        if (unsaved->save || loop_now() < unsaved->retry_at || !is_due(unsaved))
            continue;
        unsaved->since = loop_now();
        unsaved->called_at = unsaved->written_at = 0;
        unsaved->reopened = false;
        unsaved->save = save_job_start(unsaved->copy, on_done, unsaved);
    }
    if (!TAILQ_EMPTY(&all))
        timer_within(tick, TICK_SECONDS);
}

static void on_opened(struct copy *copy)
{
    if (tick)
        note(copy)->reopened = true;
}

void saves_interrupt(const char *id)
{
    struct unsaved *unsaved = map_get(&by_id, id);
    if (!unsaved || !unsaved->save || !save_job_has_begun(unsaved->save))
        return;
    save_job_cancel(TAKE(unsaved->save));
    on_done(unsaved, SAVE_INTERRUPTED);
}

static void on_needed(struct copy *copy)
{
    saves_interrupt(copy->id);
}

static void hurry(struct unsaved *unsaved)
{
    if (unsaved->save || unsaved->urgent)
        return;
    unsaved->retry_at = 0;
    timer_set(tick, 0);
}

int saves_obey(const json_t *order, struct error *err)
{
    const char *id, *kind, *tenant_id;
    int urgent;
    if (json_parse(order, "it", err, "{s:s,s:s,s:s,s:b}", "id", &id, "kind", &kind, "tenant_id", &tenant_id,
                   "urgent", &urgent))
        return -1;
    struct copy *copy = copy_get(kind, id, tenant_id);
    if (!copy)
        return fail(err, "internal", "it names no disk");
    bool is_news = !map_get(&by_id, id);
    struct unsaved *unsaved = note(copy);
    copy_release(copy);
    unsaved->reminded |= is_news;
    if (is_news || urgent)
        hurry(unsaved);
    unsaved->urgent |= urgent;
    return 0;
}

json_t *saves_describe_room(void)
{
    const struct unsaved *unsaved;
    json_auto_t *by_tenant = json_object();
    json_t *full = json_array();
    json_int_t room = BACKLOG_MAX;
    TAILQ_FOREACH (unsaved, &all, link) {
        if (!unsaved->reminded || !unsaved->save)
            continue;
        const char *tenant_id = unsaved->copy->tenant_id;
        json_int_t own = json_int(by_tenant, tenant_id) + 1;
        json_object_set_new(by_tenant, tenant_id, json_integer(own));
        if (own == TENANT_BACKLOG)
            json_array_append_new(full, json_string(tenant_id));
        room--;
    }
    return json_pack("{s:I,s:o}", "most", MAX(0, MIN(room, TENANT_BACKLOG)), "except", full);
}

void saves_open(void (*on_saved)(void))
{
    tell_saved = on_saved;
    tick = timer_new(on_tick, NULL);
    custody_register(&(struct custody_events){.on_opened = on_opened, .on_needed = on_needed});
}

void saves_close(void)
{
    TAILQ_FOREACH_SAFE (unsaved, &all, link)
        forget(unsaved);
    timer_free(TAKE(tick));
}
