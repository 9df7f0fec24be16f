#include "worker/trees/parallel.h"

#include "paddock/base/heap.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#define THREADS_MAX 4

struct shared {
    const struct parallel *parallel;
    size_t grain;
    atomic_size_t next;
    atomic_bool failed;
    struct error *err; /* for the first thread that fails */
};

struct helper {
    pthread_t id;
    struct shared *shared;
    struct tree_job job;
};

static void work(struct shared *shared, struct tree_job *job)
{
    const struct parallel *parallel = shared->parallel;
    AUTO_FREE unsigned char *buffer = must(malloc(parallel->buffer_size + 1));
    struct error err;
    for (size_t first; (first = atomic_fetch_add(&shared->next, shared->grain)) < parallel->count;) {
        for (size_t i = first; i < MIN(first + shared->grain, parallel->count); i++) {
            if (shared->failed)
                return;
            if (parallel->run(parallel->arg, &(struct thread){job, buffer}, i, &err) &&
                !atomic_exchange(&shared->failed, true))
                *shared->err = err;
        }
    }
}

static void *help(void *arg)
{
    struct helper *helper = arg;
    work(helper->shared, &helper->job);
    tree_job_close(&helper->job);
    return NULL;
}

/* One more than there are processors, since a thread often waits for the store or a disk. */
static size_t width(void)
{
    cpu_set_t usable;
    return sched_getaffinity(0, sizeof usable, &usable) ? THREADS_MAX
                                                        : MIN(CPU_COUNT(&usable) + 1, THREADS_MAX);
}

int parallel_run(const struct parallel *parallel, struct error *err)
{
    struct shared shared = {.parallel = parallel, .grain = MAX(parallel->grain, 1), .err = err};
    struct helper helpers[THREADS_MAX];
    /* A job is a process of its own, and soon ends. So it keeps the large buffers that it frees, since
     * faulting in new ones took a tenth of its time. */
    heap_reuse_blocks(32 * MIB);
    size_t wanted = MIN(width(), howmany(parallel->count, shared.grain)), started = 0;
    for (; started + 1 < wanted; started++) {
        struct helper *helper = &helpers[started];
        *helper = (struct helper){.shared = &shared, .job = *parallel->job};
        helper->job.session = (struct http_session){0};
        helper->job.silent = true;
        if (pthread_create(&helper->id, NULL, help, helper))
            break;
    }
    work(&shared, parallel->job);
    while (started)
        pthread_join(helpers[--started].id, NULL);
    return shared.failed ? -1 : 0;
}
