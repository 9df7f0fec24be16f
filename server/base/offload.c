#include "server/base/offload.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define THREADS_MAX 8

struct task {
    TAILQ_ENTRY(task) link;
    int (*run)(void *arg, struct error *err);
    void (*done)(void *arg, const struct error *err);
    void *arg;
    pthread_t thread;
    bool started, failed;
    atomic_bool ended;
    struct error err;
};

static const struct error busy = {"no_capacity", "The server's store is busy. Try again shortly."};
static TAILQ_HEAD(, task) tasks = TAILQ_HEAD_INITIALIZER(tasks);
static size_t queued, running;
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

static void finish(struct task *task)
{
    if (task->started) {
        pthread_join(task->thread, NULL);
        running--;
    }
    TAILQ_REMOVE(&tasks, task, link);
    queued--;
    task->done(task->arg, task->failed ? &task->err : NULL);
    free(task);
}

static void on_bell(int fd, short what, void *arg)
{
    eventfd_t count;
    eventfd_read(bell, &count);
    TAILQ_FOREACH_SAFE (task, &tasks, link) {
        if (task->ended)
            finish(task);
    }
    TAILQ_FOREACH_SAFE (task, &tasks, link) {
        if (task->started || running == THREADS_MAX)
            continue;
        task->started = !pthread_create(&task->thread, NULL, work, task);
        if (task->started)
            running++;
        else
            finish(task);
    }
}

void offload_start(int (*run)(void *arg, struct error *err), void (*done)(void *arg, const struct error *err),
                   void *arg)
{
    if (!rung || queued == OFFLOAD_QUEUE_MAX) {
        done(arg, &busy);
        return;
    }
    struct task *task = xcalloc(sizeof *task);
    *task = (struct task){.run = run, .done = done, .arg = arg, .failed = true, .err = busy};
    TAILQ_INSERT_TAIL(&tasks, task, link);
    queued++;
    eventfd_write(bell, 1);
}

struct step {
    struct call *call;
    int (*run)(void *context, struct error *err);
    call_step *next;
};

static int run_step(void *arg, struct error *err)
{
    const struct step *step = arg;
    return step->run(step->call->context, err);
}

static void end_step(void *arg, const struct error *err)
{
    AUTO_FREE struct step *step = arg;
    if (err)
        call_fail(step->call, err);
    else
        step->next(step->call);
    call_release(step->call);
}

void offload_step(struct call *call, int (*run)(void *context, struct error *err), call_step *next)
{
    struct step *step = xcalloc(sizeof *step);
    *step = (struct step){call, run, next};
    call_hold(call);
    offload_start(run_step, end_step, step);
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
    TAILQ_FOREACH_SAFE (task, &tasks, link)
        finish(task);
    close(TAKE_FD(bell));
}
