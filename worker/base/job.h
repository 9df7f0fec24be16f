/* Slow or blocking work, done in a forked child so that the loop goes on. */
#pragma once

#include "paddock/base/error.h"

/* Jobs of one queue run at most `width` at a time. Each tenant's start in order, and tenants take turns: a
 * free slot goes to the one with the fewest running. The last quarter of the slots is kept for tenants that
 * have none running, so no tenant holds them all. Declare one as `static struct job_queue q = {.width = 4}`.
 */
struct job_queue {
    int width, running;
};

#define JOB_FD 4

struct job;

struct job_spec {
    struct job_queue *queue;
    /* Whom it is for; job_start copies it. NULL is the worker's own work, which may use every slot. */
    const char *tenant_id;
    int fd; /* if it is not 0, the child gets it as JOB_FD; it must stay open until a callback has run */
    /* Runs in the child, which has a copy of the worker's memory, but only the standard descriptors and
     * JOB_FD. It adds members to `result` and returns 0, or fails. */
    int (*run)(void *arg, json_t *result, struct error *err);
    /* These run on the loop, never from inside job_start. on_progress may be NULL. on_done gets either a
     * result or an error, both borrowed, and the job is invalid from then on. */
    void (*on_progress)(void *arg, const json_t *progress);
    void (*on_done)(void *arg, const json_t *result, const struct error *err);
    /* If set, the job takes its slot and calls this, and its child is not forked before job_proceed. */
    void (*on_slot)(void *arg);
    void *arg;
};

struct job *job_start(const struct job_spec *spec);
void job_proceed(struct job *job);
/* Sets the spec's `fd`. Call it before job_proceed, so that a job holds no descriptor while it waits for its
 * slot. */
void job_give(struct job *job, int fd);
/* Kills the child and the programs that it runs. No callback follows. NULL is fine. */
void job_cancel(struct job *job);
/* In the child: sends an object to on_progress, and takes it. */
void job_progress(json_t *progress);
/* In the child: if the worker dies, the programs that the child runs are killed with it. */
void job_tie_programs(void);
/* In the child: has it die with the worker again, which a change of user undoes. */
void job_tie(void);
/* In the child: enters a new mount namespace, so that the host sees nothing that it mounts. */
MUST_CHECK int job_isolate_mounts(struct error *err);
/* Runs `run` in a child and waits for it, for use before the loop runs. Gives the result, or NULL. */
json_t *job_wait(int (*run)(void *arg, json_t *result, struct error *err), void *arg, struct error *err);
/* A job's fork waits for the worker's other threads to end, but not for those that take no lock. Add 1 on the
 * loop before such a thread is made, and have the thread add -1 as its last step. */
void job_count_lockless_threads(int change);
/* Cancels every job. */
void job_close(void);
