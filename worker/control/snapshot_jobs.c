#include "worker/control/snapshot_jobs.h"

#include "paddock/base/json.h"
#include "paddock/protocol/frame.h"
#include "worker/base/job.h"
#include "worker/control/orders.h"
#include "worker/disks/disk.h"
#include "worker/disks/loan.h"
#include "worker/images/image.h"
#include "worker/runtime/freezer.h"
#include "worker/trees/operation.h"
#include "worker/trees/spool.h"
#include "worker/uplink/report.h"

#include <string.h>
#include <unistd.h>

#define TASKS_MAX 512 /* a tenant may hold only as many of these as remain free */
#define TASKS_OF_A_SCOPE_MAX 64

/* A task waits for its scope's earlier tasks to end, then for a slot, and only then for the sandbox, which it
 * may give back before it ends. */
struct task {
    TAILQ_ENTRY(task) link;
    struct link *server; /* NULL once the server has gone */
    enum { UNLISTED, WAITING, HOLDING, RELEASED } stage;
    struct job *job;      /* NULL until it is its scope's first task */
    struct claim claim;   /* from when it has a slot until it gives the sandbox back */
    struct borrower room; /* while it has the sandbox */
    json_t *message, *progress;
    struct tree_order order; /* parsed from `message` */
    uid_t uid;               /* the image's user */
    gid_t gid;
    off_t workspace_bytes; /* the image's, which a new disk gets */
};

static TAILQ_HEAD(, task) tasks = TAILQ_HEAD_INITIALIZER(tasks);
static struct job_queue queue = {.width = 6};

static void start_first_of(const char *scope_id);

static void destroy(struct task *task)
{
    json_decref(task->message);
    json_decref(task->progress);
    free(task);
}

static void release_sandbox(struct task *task)
{
    if (task->stage == HOLDING)
        sandbox_take_back(task->claim.sandbox);
    task->stage = RELEASED;
    loan_leave(&task->room);
    sandbox_unclaim(&task->claim);
}

static void leave_list(struct task *task)
{
    release_sandbox(task);
    task->stage = UNLISTED;
    TAILQ_REMOVE(&tasks, task, link);
}

/* The server that would have ended the job in the database has gone. */
static void abandon(struct task *task)
{
    report_item(json_pack("{s:s,s:s,s:s}", "kind", "job_ended", "scope_id", task->order.scope_id, "id",
                          task->order.job_id));
    destroy(task);
}

static void finish(struct task *task, const json_t *result, const struct error *err)
{
    job_cancel(TAKE(task->job));
    leave_list(task);
    start_first_of(task->order.scope_id);
    if (!task->server) {
        abandon(task);
        return;
    }
    if (err)
        link_fail(task->server, err);
    else
        link_answer(task->server, result);
    destroy(task);
}

/* A failure is harmless: either the job has ended already, or it goes on with the room that was set aside for
 * it. */
static void lend_as_it_writes(struct task *task, int device)
{
    struct error ignored;
    (void)!loan_mounted(&task->room, device, &ignored);
}

/* The host wants its room back. The job keeps its own mount, with the last limit that it was given, and syncs
 * the disk before it puts any file in place. */
static void on_called_in(void *arg, const char *why)
{
    loan_unmounting(&((struct task *)arg)->room);
}

static void on_progress(void *arg, const json_t *progress)
{
    struct task *task = arg;
    if (json_get(progress, "device")) {
        lend_as_it_writes(task, (int)json_int(progress, "device"));
        return;
    }
    if (json_flag(progress, "released")) {
        release_sandbox(task);
        return;
    }
    json_decref(task->progress);
    task->progress = json_incref((json_t *)progress);
}

static void on_done(void *arg, const json_t *result, const struct error *err)
{
    struct task *task = arg;
    task->job = NULL;
    if (err) /* it may have died before it could do this */
        spool_remove(task->order.job_id);
    finish(task, result, err);
}

struct hold {
    const struct record *record;
    struct freezer *freezer;
};

static int freeze(void *arg, struct error *err)
{
    const struct hold *hold = arg;
    return freezer_freeze(hold->freezer, hold->record, err);
}

static void thaw(void *arg)
{
    const struct hold *hold = arg;
    freezer_thaw(hold->freezer);
    job_progress(json_pack("{s:b}", "released", true));
}

static void ask_for_room(int device)
{
    job_progress(json_pack("{s:i}", "device", device));
}

static int run(void *arg, json_t *result, struct error *err)
{
    const struct task *task = arg;
    const struct tree_order *order = &task->order;
    AUTO_TREE_JOB struct tree_job job = {.tenant_id = order->tenant_id,
                                         .scope_id = order->scope_id,
                                         .id = order->job_id,
                                         .uid = task->uid,
                                         .gid = task->gid};
    AUTO_THAW struct freezer freezer = {0};
    AUTO_VIEW struct view view = {0};
    struct view_guard guard = {freeze, thaw, ask_for_room,
                               &(struct hold){task->claim.sandbox->record, &freezer}};
    alarm(order->seconds);
    return view_prepare(&view, &job, order, &guard, err) ? -1 : operation_run(&view, result, err);
}

static void on_turn(void *arg, const struct error *err)
{
    struct task *task = arg;
    if (err) {
        finish(task, NULL, err);
        return;
    }
    task->stage = HOLDING;
    task->room = (struct borrower){.on_called_in = on_called_in, .arg = task};
    loan_join(&task->room, DISK_PATH("disks", task->order.scope_id), task->order.tenant_id);
    loan_prepare_for_more(&task->room, task->workspace_bytes);
    sandbox_lend(task->claim.sandbox, task->job);
    job_proceed(task->job);
}

static void on_slot(void *arg)
{
    struct task *task = arg;
    struct error err;
    struct sandbox *sandbox = orders_borrow(task->order.scope_id, &err);
    task->claim = (struct claim){.tenant_id = task->order.tenant_id,
                                 .needs_stop = tree_order_rewrites(&task->order),
                                 .on_turn = on_turn,
                                 .arg = task};
    if (sandbox)
        sandbox_claim(sandbox, &task->claim);
    else
        finish(task, NULL, &err);
}

/* A scope's tasks never overlap, so its snapshots are stored in the order in which they were taken. */
static void start_first_of(const char *scope_id)
{
    struct task *task;
    TAILQ_FOREACH (task, &tasks, link)
        if (!strcmp(task->order.scope_id, scope_id))
            break;
    if (task && !task->job)
        task->job = job_start(&(struct job_spec){.queue = &queue,
                                                 .tenant_id = task->order.tenant_id,
                                                 .run = run,
                                                 .on_slot = on_slot,
                                                 .on_progress = on_progress,
                                                 .on_done = on_done,
                                                 .arg = task});
}

static int enqueue(struct task *task, struct error *err)
{
    const struct image *image = image_find(task->order.image, err);
    const struct task *other;
    size_t all = 0, of_tenant = 0, of_scope = 0;
    if (!image)
        return -1;
    TAILQ_FOREACH (other, &tasks, link) {
        all++;
        of_tenant += !strcmp(other->order.tenant_id, task->order.tenant_id);
        of_scope += !strcmp(other->order.scope_id, task->order.scope_id);
    }
    if (all + of_tenant >= TASKS_MAX || of_scope >= TASKS_OF_A_SCOPE_MAX)
        return fail(err, "no_capacity",
                    "Too many snapshots, comparisons and merges are waiting. Try again shortly.");
    /* The job may be here before the sync that orders this stop, and must not take the commands of that
     * sandbox for new ones. */
    if (tree_order_rewrites(&task->order))
        orders_stop(task->order.scope_id, task->order.stale_generation, true);
    task->uid = image->user.uid;
    task->gid = image->user.gid;
    task->workspace_bytes = image->workspace_bytes;
    task->stage = WAITING;
    TAILQ_INSERT_TAIL(&tasks, task, link);
    start_first_of(task->order.scope_id);
    return 0;
}

static void tell_progress(const struct link_request *request)
{
    const struct task *task;
    json_auto_t *progress = json_object();
    TAILQ_FOREACH (task, &tasks, link)
        if (json_is(request->frame.head, "job_id", task->order.job_id))
            json_object_update(progress, task->progress);
    link_answer(request->link, progress);
}

static void on_close(void *arg)
{
    struct task *task = arg;
    task->server = NULL;
    if (task->stage == UNLISTED)
        destroy(task);
    else if (task->stage == WAITING)
        finish(task, NULL, NULL);
}

void snapshot_jobs_serve(struct link_request *request)
{
    struct error err;
    if (json_is(request->frame.head, "kind", "progress")) {
        tell_progress(request);
        return;
    }
    struct task *task = xcalloc(sizeof *task);
    *task = (struct task){.server = request->link, .message = TAKE(request->frame.head)};
    link_own(request->link, on_close, task);
    if (tree_order_parse(task->message, &task->order, &err) || enqueue(task, &err)) {
        link_fail(request->link, &err);
        destroy(task);
    }
}

bool snapshot_jobs_any(void)
{
    return !TAILQ_EMPTY(&tasks);
}

void snapshot_jobs_close(void)
{
    TAILQ_FOREACH_SAFE (task, &tasks, link) {
        job_cancel(TAKE(task->job));
        spool_remove(task->order.job_id);
        leave_list(task);
        if (!task->server)
            destroy(task);
    }
}
