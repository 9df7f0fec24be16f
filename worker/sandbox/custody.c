#include "worker/sandbox/custody.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "worker/disks/renames.h"
#include "worker/runtime/record.h"
#include "worker/sandbox/fetch.h"
#include "worker/uplink/servers.h"

#include <string.h>

#define ANSWER_SECONDS 10
#define PATIENCE_SECONDS 10 /* for servers that are restarting */
#define RETRY_SECONDS 0.1

struct custody {
    struct copy_user disk, memories;
    json_int_t generation;
    double failing_since; /* 0 unless the last question got no answer */
};

struct need {
    bool writes;
    bool launches;         /* it is yet to be mounted, which makes a blank disk if there is none */
    json_int_t generation; /* of the calls that wait; 0 for a claim */
};

struct question {
    struct copy *copy;
    unsigned long number;
};

static struct custody_events events;
static struct job_queue fetches = {.width = 8};
static unsigned long next_question = 1;

void custody_register(const struct custody_events *given)
{
    events = *given;
}

static void join(struct sandbox *sandbox, struct copy_user *user, const char *kind, const char *id)
{
    if (user->copy || !id || !(user->copy = copy_get(kind, id, sandbox_tenant(sandbox))))
        return;
    user->sandbox = sandbox;
    user->since = next_question;
    TAILQ_INSERT_TAIL(&user->copy->users, user, link);
}

static struct custody *custody_of(struct sandbox *sandbox)
{
    if (!sandbox->custody)
        sandbox->custody = xcalloc(sizeof *sandbox->custody);
    struct custody *custody = sandbox->custody;
    join(sandbox, &custody->disk, "disks", sandbox->scope_id);
    join(sandbox, &custody->memories, "memories", sandbox->record ? sandbox->record->memories_id : NULL);
    join(sandbox, &custody->memories, "memories",
         sandbox->description ? sandbox->description->memories.id : NULL);
    if (custody->generation != sandbox->generation)
        custody_doubt(sandbox);
    custody->generation = sandbox->generation;
    return custody;
}

void custody_adopt(struct sandbox *sandbox)
{
    if (!record_is_blank(sandbox->scope_id))
        custody_of(sandbox);
}

void custody_doubt(struct sandbox *sandbox)
{
    if (sandbox->custody)
        sandbox->custody->disk.since = sandbox->custody->memories.since = next_question;
}

static void leave(struct copy_user *user)
{
    if (user->copy)
        TAILQ_REMOVE(&user->copy->users, user, link);
    loan_leave(&user->room);
    copy_release(user->copy);
    free(user->failure);
}

void custody_leave(struct sandbox *sandbox)
{
    AUTO_FREE struct custody *custody = TAKE(sandbox->custody);
    if (!custody)
        return;
    leave(&custody->disk);
    leave(&custody->memories);
}

void custody_clear_way(struct sandbox *sandbox)
{
    if (!record_is_blank(sandbox->scope_id))
        events.on_needed(custody_of(sandbox)->disk.copy);
}

static void nudge_users(const struct copy *copy)
{
    struct copy_user *user;
    TAILQ_FOREACH (user, &copy->users, link)
        if (user->waiting)
            sandbox_nudge(user->sandbox);
}

void custody_hold(struct copy *copy)
{
    copy->holds++;
}

void custody_let_go(struct copy *copy)
{
    copy->holds--;
    nudge_users(copy);
}

static void on_renamed(void *arg, const struct error *err)
{
    struct copy *copy = arg;
    if (err && !TAILQ_EMPTY(&copy->users))
        sandbox_fail(TAILQ_FIRST(&copy->users)->sandbox, err->detail);
    custody_let_go(copy);
    copy_release(copy);
}

void custody_take_over(struct sandbox *sandbox)
{
    struct copy *copy = copy_keep(custody_of(sandbox)->disk.copy);
    custody_hold(copy);
    renames_sync(on_renamed, copy);
}

void custody_answered(struct copy *copy)
{
    copy->asking = false;
    nudge_users(copy);
}

/* It is for those who wait now, and not for whoever comes next. */
static void fail_user(struct copy_user *user, const struct error *err)
{
    const struct sandbox *sandbox = user->sandbox;
    if (TAILQ_EMPTY(&sandbox->waiters) && TAILQ_EMPTY(&sandbox->claims))
        return;
    free(user->failure);
    user->failure = memcpy(xcalloc(sizeof *err), err, sizeof *err);
    sandbox_nudge(user->sandbox);
}

static void take_silence(struct copy_user *user, const struct error *why)
{
    struct custody *custody = user->sandbox->custody;
    struct error err;
    if (custody->failing_since == 0)
        custody->failing_since = loop_now();
    timer_set(user->sandbox->turn, RETRY_SECONDS);
    if (loop_now() < custody->failing_since + PATIENCE_SECONDS)
        return;
    fail(&err, "worker_unavailable", "The scope's worker cannot reach a server (%s). Try again shortly.",
         why->detail);
    fail_user(user, &err);
}

static void take_refusal(struct copy_user *user, const struct http_reply *reply)
{
    struct error err;
    if (reply->body) {
        fail(&err, "worker_unavailable",
             "The scope's worker has lost %s, with changes that were not saved. Restore the worker's state "
             "folder, or go back to the last checkpoint with `paddock scope recover`.",
             strcmp(user->copy->kind, "disks") ? "the disk of the subject's memories" : "its disk");
        fail_user(user, &err);
    } else if (!strcmp(reply->error.code, "conflict")) {
        fail_user(user, &reply->error);
    } else {
        take_silence(user, &reply->error);
    }
}

/* Such a user may have been admitted after a restore or a recovery, of which the answer knows nothing. */
static bool came_after(const struct copy_user *user, const struct question *question)
{
    return user->since > question->number || user->sandbox->custody->generation != user->sandbox->generation;
}

static void on_answer(void *arg, const struct http_reply *reply)
{
    AUTO_FREE struct question *question = arg;
    struct copy *copy = question->copy;
    struct copy_user *user;
    if (reply->body && !json_flag(reply->body, "missing")) {
        copy->confirmed = question->number;
        copy->fetch = json_incref(json_get(reply->body, "fetch"));
        copy->open = !copy->fetch && (copy->open || json_flag(reply->body, "open"));
        if (copy->open)
            events.on_opened(copy);
        custody_answered(copy);
    } else {
        copy->asking = false;
        TAILQ_FOREACH (user, &copy->users, link) {
            if (user->waiting && came_after(user, question))
                sandbox_nudge(user->sandbox);
            else if (user->waiting)
                take_refusal(user, reply);
        }
    }
    copy_release(copy);
}

static void ask(struct copy *copy, struct need need)
{
    struct question *question = xcalloc(sizeof *question);
    *question = (struct question){copy_keep(copy), next_question++};
    json_t *members = json_pack("{s:b,s:b,s:I}", "writes", need.writes, "launches", need.launches,
                                "generation", need.generation);
    json_auto_t *head = copy_request(copy, "open", copy_describe_file(copy, members));
    if (copy->fetch)
        copy_reset(copy);
    copy->asking = true;
    servers_post("/internal/snapshot", head, ANSWER_SECONDS, on_answer, question);
}

static int run_fetch(void *arg, json_t *result, struct error *err)
{
    return fetch_disk(((struct copy_user *)arg)->copy, err);
}

/* If this fails, the job has ended already, or goes on with the room that was set aside for it. */
static void on_fetch_mounted(void *arg, const json_t *progress)
{
    struct copy_user *user = arg;
    struct error ignored;
    if (json_get(progress, "device"))
        (void)!loan_mounted(&user->room, (int)json_int(progress, "device"), &ignored);
}

static void on_called_in(void *arg, const char *why)
{
    loan_unmounting(&((struct copy_user *)arg)->room);
}

static void on_fetched(void *arg, const json_t *result, const struct error *err)
{
    struct copy_user *user = arg;
    loan_leave(&user->room);
    copy_reset(user->copy);
    custody_let_go(user->copy);
    if (err)
        fail_user(user, err);
}

static void start_fetch(struct copy_user *user)
{
    struct copy *copy = user->copy;
    events.on_needed(copy);
    custody_hold(copy);
    user->room = (struct borrower){.on_called_in = on_called_in, .arg = user};
    loan_join(&user->room, COPY_PATH(copy), copy->tenant_id);
    loan_prepare_for_more(&user->room, 0);
    sandbox_start_job(user->sandbox, &(struct job_spec){.queue = &fetches,
                                                        .tenant_id = copy->tenant_id,
                                                        .run = run_fetch,
                                                        .on_progress = on_fetch_mounted,
                                                        .on_done = on_fetched,
                                                        .arg = user});
}

static enum custody_verdict judge(struct copy_user *user, struct need need, struct error *err)
{
    struct copy *copy = user->copy;
    bool confirmed = copy->confirmed >= user->since;
    if (user->failure) {
        *err = *user->failure;
        free(TAKE(user->failure));
        return CUSTODY_FAILED;
    }
    if (copy->holds || user->sandbox->job)
        return CUSTODY_WAIT;
    /* A launch writes nothing of the tenant's, so its waiters have the disk opened afterwards if need be. */
    if (confirmed && !copy->fetch && (copy->open || !need.writes || need.launches))
        return CUSTODY_READY;
    if (copy->asking)
        return CUSTODY_WAIT;
    if (!confirmed || !copy->fetch)
        ask(copy, need);
    else if (user->sandbox->state == SANDBOX_STOPPED || need.launches)
        start_fetch(user);
    else
        return CUSTODY_OUTDATED;
    return CUSTODY_WAIT;
}

static enum custody_verdict check(struct copy_user *user, struct need need, struct error *err)
{
    enum custody_verdict verdict = user->copy ? judge(user, need, err) : CUSTODY_READY;
    user->waiting = verdict == CUSTODY_WAIT;
    if (verdict == CUSTODY_READY && user->copy && need.writes)
        user->copy->used_at = loop_now();
    return verdict;
}

/* Serving even a reader wakes the processes that sleep, and starts the services. */
static bool will_write(const struct sandbox *sandbox)
{
    const struct waiter *waiter;
    TAILQ_FOREACH (waiter, &sandbox->waiters, link)
        if (!waiter->only_reads)
            return true;
    if (sandbox->description && sandbox->description->has_services)
        return true;
    return sandbox->state == SANDBOX_READY && sandbox_has_processes(sandbox);
}

static enum custody_verdict conclude(struct custody *custody, enum custody_verdict verdict)
{
    if (verdict != CUSTODY_WAIT)
        custody->failing_since = 0;
    return verdict;
}

enum custody_verdict custody_for_waiters(struct sandbox *sandbox, struct error *err)
{
    if (record_is_blank(sandbox->scope_id))
        return CUSTODY_READY;
    struct custody *custody = custody_of(sandbox);
    struct need need = {will_write(sandbox), sandbox->state == SANDBOX_STOPPED, sandbox->generation};
    struct error other;
    /* Both are asked about at once, so that one recovery mends both if they are lost. */
    enum custody_verdict disk = check(&custody->disk, need, err);
    need.launches |= sandbox->record && sandbox->record->lacks_memories;
    enum custody_verdict memories = check(&custody->memories, need, &other);
    if (memories > disk)
        *err = other;
    return conclude(custody, memories > disk ? memories : disk);
}

enum custody_verdict custody_for_claim(struct sandbox *sandbox, struct claim *claim, struct error *err)
{
    struct custody *custody = custody_of(sandbox);
    if (!claim->asked) {
        claim->asked = true;
        custody->disk.since = next_question;
        copy_release(copy_get("disks", sandbox->scope_id, claim->tenant_id));
    }
    enum custody_verdict verdict = check(&custody->disk, (struct need){.writes = claim->needs_stop}, err);
    if (verdict == CUSTODY_READY && claim->needs_stop)
        events.on_needed(custody->disk.copy);
    return conclude(custody, verdict);
}

bool custody_could_write(const struct sandbox *sandbox)
{
    const struct claim *claim = TAILQ_FIRST(&sandbox->claims);
    if (claim && claim->needs_stop)
        return true;
    if (sandbox->state == SANDBOX_STOPPED || sandbox->asleep)
        return false;
    return sandbox->state != SANDBOX_READY || sandbox->command_count || sandbox->stream_count ||
           sandbox_has_processes(sandbox);
}
