/* One sandbox's share of the proxy's loop. Its tasks run at once until they have taken 2 ms. The rest then
 * wait in line while the loop serves others, so hundreds of busy connections count for no more than one. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

/* A delay for timer_set that ends as soon as the loop has polled its sockets again. Even a microsecond would
 * wait for the clock's next tick. */
#define SHARE_NEXT_TURN 1e-9

struct share;

/* Its owner sets the first three members. `run` may free the task, but not the share. */
struct task {
    void (*run)(void *arg);
    void *arg;
    bool is_urgent;         /* it goes to the front of the line */
    struct share *waits_in; /* or NULL */
    TAILQ_ENTRY(task) link;
};

struct share *share_new(void);
/* No task may be waiting. */
void share_free(struct share *share);

/* Runs it now or later. One that is waiting already keeps its place, and runs once. */
void share_run(struct share *share, struct task *task);
void share_cancel(struct task *task);
/* Whether the sandbox is paused to make up for a very slow task. Its sockets need not be watched meanwhile.
 */
bool share_is_in_debt(const struct share *share);
