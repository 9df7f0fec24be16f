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
#include "worker/uplink/report.h"

#include <unistd.h>

#define CACHE_BYTES ((off_t)(64 * MIB)) /* all that a job writes, unless it rewrites the workspace */
#define TASKS_MAX 512
#define TASKS_OF_A_SCOPE_MAX 64

struct task {
    TAILQ_ENTRY(task) link;
    struct http_request *http; /* NULL once the server has gone */
    struct claim claim;        /* stands while the task is in the list */
    struct borrower room;      /* while it runs */
    json_t *message, *progress;
    struct tree_order order; /* parsed from `message` */
    uid_t uid;               /* the image's user */
    gid_t gid;
    bool started;
};

static TAILQ_HEAD(, task) tasks = TAILQ_HEAD_INITIALIZER(tasks);
/* A task is not handed to the queue before there is room, as its sandbox would be held up meanwhile. */
static struct job_queue queue = {.width = 6};
static int started;

static void destroy(struct task *task)
{
    json_decref(task->message);
    json_decref(task->progress);
    free(task);
}

static void leave_list(struct task *task)
{
    loan_leave(&task->room);
    sandbox_unclaim(&task->claim);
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
    leave_list(task);
    if (!task->http)
        abandon(task);
    else if (err)
        http_respond_problem(task->http, err, NULL);
    else
        http_respond_json(task->http, 200, result);
}

static void on_progress(void *arg, const json_t *progress)
{
    struct task *task = arg;
    json_decref(task->progress);
    task->progress = json_incref((json_t *)progress);
}

static void on_done(void *arg, const json_t *result, const struct error *err)
{
    struct task *task = arg, *other;
    started--;
    finish(task, result, err);
    TAILQ_FOREACH (other, &tasks, link)
        sandbox_nudge(other->claim.sandbox);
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
    alarm(order->seconds);
    /* Freeze before mounting: the freezer's watchdog must not share the namespace that holds the disk. */
    if (view_prepare(&view, &job, order, err) || freezer_freeze(&freezer, task->claim.sandbox->record, err) ||
        view_mount(&view, err))
        return -1;
    return operation_run(&view, result, err);
}

static void on_turn(void *arg, const struct error *err)
{
    struct task *task = arg;
    if (err) {
        finish(task, NULL, err);
    } else if (started < queue.width) {
        started++;
        task->started = true;
        loan_join(&task->room, DISK_PATH("disks", task->order.scope_id), task->order.tenant_id);
        loan_prepare(&task->room, task->claim.needs_stop ? task->order.disk_mb * (off_t)MIB : CACHE_BYTES);
        sandbox_start_job(
            task->claim.sandbox,
            &(struct job_spec){
                .queue = &queue, .run = run, .on_progress = on_progress, .on_done = on_done, .arg = task});
    }
}

static int enqueue(struct task *task, struct error *err)
{
    const struct image *image = image_find(task->order.image, err);
    struct sandbox *sandbox = image ? orders_borrow(task->order.scope_id, err) : NULL;
    const struct task *other;
    size_t all = 0, own = 0;
    if (!sandbox)
        return -1;
    TAILQ_FOREACH (other, &tasks, link) {
        all++;
        own += other->claim.sandbox == sandbox;
    }
    if (all >= TASKS_MAX || own >= TASKS_OF_A_SCOPE_MAX)
        return fail(err, "no_capacity",
                    "Too many snapshots, comparisons and merges are waiting. Try again shortly.");
    task->uid = image->user.uid;
    task->gid = image->user.gid;
    task->claim =
        (struct claim){.needs_stop = tree_order_rewrites(&task->order), .on_turn = on_turn, .arg = task};
    TAILQ_INSERT_TAIL(&tasks, task, link);
    sandbox_claim(sandbox, &task->claim);
    return 0;
}

static void tell_progress(const struct task *asker)
{
    const struct task *task;
    json_auto_t *progress = json_object();
    TAILQ_FOREACH (task, &tasks, link)
        if (json_is(asker->message, "job_id", task->order.job_id))
            json_object_update(progress, task->progress);
    http_respond_json(asker->http, 200, progress);
}

static void on_body(void *arg, struct evbuffer *body)
{
    struct task *task = arg;
    AUTO_FRAME struct frame frame = {0};
    struct error err = {"invalid_request", "The body must be one frame."};
    if (body && frame_take(body, MIB, &frame, &err) == 1)
        task->message = TAKE(frame.head);
    if (json_is(task->message, "kind", "progress"))
        tell_progress(task);
    else if (!task->message || tree_order_parse(task->message, &task->order, &err) || enqueue(task, &err))
        http_respond_problem(task->http, &err, NULL);
    else
        http_watch(task->http);
}

static void on_close(void *arg)
{
    struct task *task = arg;
    task->http = NULL;
    if (!task->claim.sandbox)
        destroy(task);
    else if (!task->started)
        finish(task, NULL, NULL);
}

void snapshot_jobs_serve(struct http_request *request)
{
    struct task *task = xcalloc(sizeof *task);
    task->http = request;
    http_own(request, on_close, task);
    http_read_body(request, MIB, on_body);
}

void snapshot_jobs_close(void)
{
    TAILQ_FOREACH_SAFE (task, &tasks, link) {
        leave_list(task);
        destroy(task);
    }
}
