#include "worker/inspect/share.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#define SLICE_SECONDS 0.002
#define SLOW_SECONDS 0.02 /* no ordinary traffic makes a slice this long */
#define DEBT_FACTOR 3

struct share {
    enum { SHARE_RUNNING, SHARE_YIELDING, SHARE_IN_DEBT } state;
    double spent;          /* in this slice */
    double processor_time; /* the process's CPU time at `read_at`, less what the slice had spent */
    double read_at;        /* when that was worked out, by the loop's clock */
    struct timer *resume;
    TAILQ_HEAD(, task) waiting;
};

static double processor_time(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

/* `spent` is wall time, which is cheap to read but includes time when the process was not running. CPU time
 * bounds it, so that a busy host puts no sandbox in debt. */
static void end_slice(struct share *share)
{
    double used = fmin(share->spent, processor_time() - share->processor_time);
    share->state = used > SLOW_SECONDS ? SHARE_IN_DEBT : SHARE_YIELDING;
    timer_set(share->resume, share->state == SHARE_IN_DEBT ? DEBT_FACTOR * used : SHARE_NEXT_TURN);
}

static void execute(struct share *share, const struct task *task)
{
    double began = loop_now();
    if (began > share->read_at + SLOW_SECONDS / 4) { /* an old reading would include other sandboxes' time */
        share->processor_time = processor_time() - share->spent;
        share->read_at = began;
    }
    task->run(task->arg);
    share->spent += loop_now() - began;
    if (share->spent > SLICE_SECONDS)
        end_slice(share);
}

static void begin_slice(void *arg)
{
    struct share *share = arg;
    share->state = SHARE_RUNNING;
    share->spent = share->read_at = 0;
    for (struct task *task; share->state == SHARE_RUNNING && (task = TAILQ_FIRST(&share->waiting));) {
        share_cancel(task);
        execute(share, task);
    }
}

void share_run(struct share *share, struct task *task)
{
    if (task->waits_in)
        return;
    if (share->state == SHARE_RUNNING) {
        execute(share, task);
        return;
    }
    task->waits_in = share;
    if (task->is_urgent)
        TAILQ_INSERT_HEAD(&share->waiting, task, link);
    else
        TAILQ_INSERT_TAIL(&share->waiting, task, link);
}

void share_cancel(struct task *task)
{
    if (task->waits_in)
        TAILQ_REMOVE(&task->waits_in->waiting, task, link);
    task->waits_in = NULL;
}

bool share_is_in_debt(const struct share *share)
{
    return share->state == SHARE_IN_DEBT;
}

struct share *share_new(void)
{
    struct share *share = xcalloc(sizeof *share);
    share->resume = timer_new(begin_slice, share);
    TAILQ_INIT(&share->waiting);
    begin_slice(share);
    return share;
}

void share_free(struct share *share)
{
    timer_free(share->resume);
    free(share);
}
