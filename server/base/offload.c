#include "server/base/offload.h"

#include "paddock/base/loop.h"
#include "server/base/fair_queue.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct pool {
    struct fair_queue waiting;
    size_t threads_max, share, running;
};

struct task {
    struct fair_queue_item item; /* first, so that an item can be cast to its task */
    TAILQ_ENTRY(task) link;
    struct pool *pool;
    int (*run)(void *arg, struct error *err);
    void (*done)(void *arg, const struct error *err);
    void *arg;
    pthread_t thread;
    bool failed;
    atomic_bool ended;
    struct error err;
};

static struct pool pools[] = {
    [OFFLOAD_COMPUTE] = {FAIR_QUEUE_INITIALIZER(pools[OFFLOAD_COMPUTE].waiting), .threads_max = 4,
                         .share = 1},
    [OFFLOAD_STORE] = {FAIR_QUEUE_INITIALIZER(pools[OFFLOAD_STORE].waiting), .threads_max = 16, .share = 8},
};
static const struct error busy = {"no_capacity", "The server is busy. Try again shortly."};
static TAILQ_HEAD(, task) running = TAILQ_HEAD_INITIALIZER(running);
static int bell = -1;
static struct event *rung;

static void *work(void *arg)
{
    struct task *task = arg;
    task->failed = task->run(task->arg, &task->err);
    task->ended = true;
    eventfd_write(bell, 1);
    return NULL;
}

static void finish(struct task *task, const struct error *err)
{
    fair_queue_done(&task->item);
    task->done(task->arg, err);
    free(task);
}

static void join(struct task *task)
{
    pthread_join(task->thread, NULL);
    TAILQ_REMOVE(&running, task, link);
    task->pool->running--;
    finish(task, task->failed ? &task->err : NULL);
}

static void start_tasks(struct pool *pool)
{
    struct task *task;
    while (pool->running < pool->threads_max &&
           (task = (struct task *)fair_queue_take(&pool->waiting, pool->share))) {
        if (pthread_create(&task->thread, NULL, work, task)) {
            finish(task, &busy);
        } else {
            TAILQ_INSERT_TAIL(&running, task, link);
            pool->running++;
        }
    }
}

static void on_bell(int fd, short what, void *arg)
{
    eventfd_t count;
    eventfd_read(bell, &count);
    TAILQ_FOREACH_SAFE (task, &running, link) {
        if (task->ended)
            join(task);
    }
    for (size_t i = 0; i < COUNT(pools); i++)
        start_tasks(&pools[i]);
}

void offload_start(enum offload_kind kind, const char *lane, int (*run)(void *arg, struct error *err),
                   void (*done)(void *arg, const struct error *err), void *arg)
{
    struct task *task = xcalloc(sizeof *task);
    *task = (struct task){.pool = &pools[kind], .run = run, .done = done, .arg = arg};
    if (rung && fair_queue_add(&task->pool->waiting, lane, &task->item))
        eventfd_write(bell, 1);
    else
        finish(task, &busy);
}

int offload_open(struct error *err)
{
    if ((bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return fail_errno(err, "make an eventfd");
    rung = must(event_new(loop, bell, EV_READ | EV_PERSIST, on_bell, NULL));
    event_add(rung, NULL);
    return 0;
}

void offload_close(void)
{
    event_free(TAKE(rung));
    TAILQ_FOREACH_SAFE (task, &running, link)
        join(task);
    for (size_t i = 0; i < COUNT(pools); i++)
        for (struct fair_queue_item *item; (item = fair_queue_take(&pools[i].waiting, SIZE_MAX));)
            finish((struct task *)item, &busy);
    close(TAKE_FD(bell));
}
