#include "worker/control/save_job.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/protocol/frame.h"
#include "worker/disks/stamp.h"
#include "worker/runtime/freezer.h"
#include "worker/sandbox/custody.h"
#include "worker/trees/checkpoint.h"
#include "worker/trees/spool.h"
#include "worker/uplink/report.h"
#include "worker/uplink/servers.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define ANSWER_SECONDS 10
#define SAVE_SECONDS (6 * 3600)
#define RETRY_SECONDS 0.01

/* A save waits for a slot, asks the database to begin a job, and then runs in a child process. Whenever the
 * child needs the disk not to change, it sends `hold`. The worker answers on `line` with the sandboxes that
 * the child must freeze. */
struct save_job {
    struct copy *copy;
    enum { QUEUED, BEGINNING, RUNNING, CANCELLED } stage;
    struct job *job;
    json_t *order;
    bool idle; /* nothing could write when it began */
    bool sealed;
    int line[2];
    struct borrower room;
    struct timer *retry;
    json_t *lent; /* the ids of the sandboxes that it has; NULL unless it holds the copy */
    void (*on_done)(void *arg, enum save_outcome outcome);
    void *arg;
};

/* In the child. */
struct stillness {
    struct freezer *freezers;
    size_t count;
};

static struct job_queue queue = {.width = 6};

static int hold_still(void *arg, struct error *err)
{
    struct stillness *stillness = arg;
    AUTO_FRAME struct frame answer = {0};
    job_progress(json_pack("{s:b}", "hold", true));
    if (frame_read(JOB_FD, MIB, &answer, err) != 1)
        return fail(err, "conflict", "the worker is stopping");
    const json_t *scopes = json_get(answer.head, "freeze");
    stillness->freezers = xcalloc(json_array_size(scopes) * sizeof *stillness->freezers);
    for (stillness->count = 0; stillness->count < json_array_size(scopes);) {
        AUTO_RECORD struct record *record =
            record_load(json_string_value(json_array_get(scopes, stillness->count)));
        if (record->pid <= 0)
            return fail(err, "internal", "the record of a running sandbox cannot be read");
        if (freezer_freeze(&stillness->freezers[stillness->count++], record, err))
            return fail(err, "worker_unavailable", "%s", err->detail);
    }
    return 0;
}

/* Thaws in reverse order. Each freezer's watchdog process inherited the pipes of the earlier ones, and keeps
 * them open until it ends. */
static void let_move(void *arg)
{
    struct stillness *stillness = arg;
    while (stillness->count)
        freezer_thaw(&stillness->freezers[--stillness->count]);
    free(TAKE(stillness->freezers));
    job_progress(json_pack("{s:b}", "released", true));
}

static int run(void *arg, json_t *result, struct error *err)
{
    const struct save_job *save = arg;
    const struct copy *copy = save->copy;
    AUTO_TREE_JOB struct tree_job job = {.tenant_id = copy->tenant_id, .scope_id = copy->id};
    struct checkpoint_disk disk = {.path = COPY_PATH(copy)};
    struct checkpoint_guard guard = {hold_still, let_move, &(struct stillness){0}, save->idle};
    json_int_t revision;
    alarm(SAVE_SECONDS);
    if (json_parse(save->order, "the order to save a disk", err, "{s:s,s:I,s:I}", "job_id", &job.id,
                   "size_mb", &disk.size_mb, "revision", &revision) ||
        stamp_save(disk.path, revision, err))
        return -1;
    return checkpoint_save(&job, &disk, &guard, result, err);
}

/* A sandbox that is still being launched need not be frozen. It runs none of its tenant's processes yet, and
 * starts none while the copy is held. */
static bool has_container(const struct sandbox *sandbox)
{
    return sandbox->record && sandbox->record->pid > 0 && custody_could_write(sandbox);
}

static void take_hold(void *arg)
{
    struct save_job *save = arg;
    const struct copy_user *user;
    struct error ignored;
    TAILQ_FOREACH (user, &save->copy->users, link) {
        if (has_container(user->sandbox) && user->sandbox->job) {
            timer_set(save->retry, RETRY_SECONDS);
            return;
        }
    }
    custody_hold(save->copy);
    save->lent = json_array();
    TAILQ_FOREACH (user, &save->copy->users, link) {
        if (has_container(user->sandbox)) {
            sandbox_lend(user->sandbox, save->job);
            json_array_append_new(save->lent, json_string(user->sandbox->scope_id));
        }
    }
    json_auto_t *answer = json_pack("{s:O}", "freeze", save->lent);
    if (frame_write(save->line[0], answer, NULL, 0, &ignored))
        shutdown(save->line[0], SHUT_RDWR);
}

static void end_hold(struct save_job *save)
{
    json_auto_t *lent = TAKE(save->lent);
    for (size_t i = 0; i < json_array_size(lent); i++)
        sandbox_take_back(sandbox_find(json_string_value(json_array_get(lent, i))));
    if (lent)
        custody_let_go(save->copy);
}

static void on_progress(void *arg, const json_t *progress)
{
    if (json_flag(progress, "hold"))
        take_hold(arg);
    else if (json_flag(progress, "released"))
        end_hold(arg);
}

static void destroy(struct save_job *save)
{
    job_cancel(save->job);
    if (id_valid(json_text(save->order, "job_id"))) /* it may have died before it could do this */
        spool_remove(json_text(save->order, "job_id"));
    end_hold(save);
    loan_leave(&save->room);
    timer_free(save->retry);
    memory_close_local(&save->line[0]);
    memory_close_local(&save->line[1]);
    json_decref(save->order);
    copy_release(save->copy);
    free(save);
}

static void finish(struct save_job *save, enum save_outcome outcome)
{
    void (*on_done)(void *arg, enum save_outcome outcome) = save->on_done;
    void *arg = save->arg;
    destroy(save);
    on_done(arg, outcome);
}

static void finish_with(struct save_job *save, const struct error *err)
{
    json_auto_t *head =
        copy_request(save->copy, "save_failed",
                     json_pack("{s:O*,s:s,s:o}", "job_id", json_get(save->order, "job_id"), "code", err->code,
                               "detail", json_from_bytes(err->detail, strlen(err->detail))));
    log_fields("error", json_pack("{s:s}", "disk_id", save->copy->id), "save a disk: %s", err->detail);
    servers_post("/internal/snapshot", head, ANSWER_SECONDS, NULL, NULL);
    finish(save, SAVE_FAILED);
}

static void on_ended(void *arg, const json_t *result, const struct error *err)
{
    struct save_job *save = arg;
    const struct copy_user *user;
    save->job = NULL;
    TAILQ_FOREACH (user, &save->copy->users, link)
        user->sandbox->jobs_done++; /* so that the save's I/O does not count as their own work */
    if (err)
        finish_with(save, err);
    else if (json_flag(result, "current"))
        finish(save, SAVE_CURRENT);
    else
        finish(save, save->idle && !save->sealed ? SAVE_UNREPORTED : SAVE_TAKEN);
}

static void on_begun(void *arg, const struct http_reply *reply)
{
    struct save_job *save = arg;
    custody_answered(save->copy);
    if (save->stage == CANCELLED) {
        destroy(save);
        return;
    }
    save->stage = RUNNING;
    if (!reply->body && !strcmp(reply->error.code, "store_unavailable")) {
        finish_with(save, &reply->error);
    } else if (!reply->body) {
        finish(save, SAVE_INTERRUPTED);
    } else if (!json_get(reply->body, "job_id")) {
        save->copy->open = false;
        finish(save, SAVE_CURRENT);
    } else {
        save->order = json_incref(reply->body);
        loan_join(&save->room, COPY_PATH(save->copy), save->copy->tenant_id);
        loan_prepare_for_more(&save->room, 0); /* for its cache, which it can do without */
        job_proceed(save->job);
    }
}

/* Whether a scope's disk is being mounted or unmounted: by a launch, by a stop, or by a job that rewrites it.
 * A save must not begin meanwhile. */
static bool is_changing_hands(const struct copy *copy)
{
    const struct copy_user *user = TAILQ_FIRST(&copy->users);
    const struct sandbox *sandbox = user && !strcmp(copy->kind, "disks") ? user->sandbox : NULL;
    const struct claim *claim = sandbox ? TAILQ_FIRST(&sandbox->claims) : NULL;
    return sandbox && (sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_STOPPING ||
                       (claim && claim->needs_stop));
}

static bool has_writers(const struct copy *copy)
{
    const struct copy_user *user;
    TAILQ_FOREACH (user, &copy->users, link)
        if (custody_could_write(user->sandbox))
            return true;
    return false;
}

/* To seal a copy is to mark it as closed at a moment when nothing could write to it. The worker sends no
 * other request about this disk until the database has begun the job. So any later opening reaches the
 * database after that, and the checkpoint then does not count as current.
 *
 * If its worker dies, a current disk is moved with no word of a loss. So a disk is not sealed while only the
 * worker has the result of a command that ran on it. */
static void on_slot(void *arg)
{
    struct save_job *save = arg;
    struct copy *copy = save->copy;
    if (copy->asking || copy->holds || is_changing_hands(copy) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, save->line)) {
        finish(save, SAVE_INTERRUPTED);
        return;
    }
    evutil_make_socket_nonblocking(save->line[0]);
    job_give(save->job, save->line[1]);
    save->idle = !has_writers(copy);
    save->sealed = save->idle && !report_has_results(copy->id);
    json_t *members = json_pack("{s:b,s:b}", "sealed", save->sealed, "was_open", copy->open);
    json_auto_t *head = copy_request(copy, "save", copy_describe_file(copy, members));
    copy->open &= !save->sealed;
    copy->asking = true;
    save->stage = BEGINNING;
    servers_post("/internal/snapshot", head, ANSWER_SECONDS, on_begun, save);
}

struct save_job *save_job_start(struct copy *copy, void (*on_done)(void *arg, enum save_outcome outcome),
                                void *arg)
{
    struct save_job *save = xcalloc(sizeof *save);
    *save = (struct save_job){.copy = copy_keep(copy),
                              .line = {-1, -1},
                              .retry = timer_new(take_hold, save),
                              .on_done = on_done,
                              .arg = arg};
    save->job = job_start(&(struct job_spec){.queue = &queue,
                                             .tenant_id = copy->tenant_id,
                                             .run = run,
                                             .on_slot = on_slot,
                                             .on_progress = on_progress,
                                             .on_done = on_ended,
                                             .arg = save});
    return save;
}

void save_job_cancel(struct save_job *save)
{
    if (save && save->stage == BEGINNING) {
        save->stage = CANCELLED;
        job_cancel(TAKE(save->job));
        timer_free(TAKE(save->retry));
    } else if (save) {
        destroy(save);
    }
}

bool save_job_has_begun(const struct save_job *save)
{
    return save->stage != QUEUED;
}
