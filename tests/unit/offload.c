/* Tenants take turns at the server's threads. */
/* Links: server/base/offload.c server/base/fair_queue.c */
#include "server/base/offload.h"

#include "paddock/base/loop.h"
#include "tests/unit/tap.h"

#include <semaphore.h>

#define FLOOD 40 /* more than there are threads */

struct tally {
    int done, failed;
};

static sem_t gate;

static int wait_at_gate(void *arg, struct error *err)
{
    return sem_wait(&gate);
}

static int pass(void *arg, struct error *err)
{
    return 0;
}

static void count(void *arg, const struct error *err)
{
    struct tally *tally = arg;
    tally->done += !err;
    tally->failed += !!err;
}

/* Gives up after a minute, so that a task that never gets a thread fails the test. */
static void run_until(const struct tally *tally, int done)
{
    event_base_loopexit(loop, &(struct timeval){60, 0});
    while (tally->done < done && !event_base_got_exit(loop))
        event_base_loop(loop, EVLOOP_ONCE);
}

int main(void)
{
    struct error err;
    struct tally greedy = {0}, light = {0};
    sem_init(&gate, 0, 0);
    loop_open();
    if (offload_open(&err))
        return 1;

    for (int i = 0; i < FLOOD; i++) {
        offload_start(OFFLOAD_COMPUTE, "greedy", wait_at_gate, count, &greedy);
        offload_start(OFFLOAD_STORE, "greedy", wait_at_gate, count, &greedy);
    }
    event_base_loop(loop, EVLOOP_ONCE);
    offload_start(OFFLOAD_COMPUTE, "light", pass, count, &light);
    offload_start(OFFLOAD_STORE, "light", pass, count, &light);
    run_until(&light, 2);
    is_int(light.done, 2, "a tenant's tasks are done while another holds all the threads that it can");

    for (int i = 0; i < 2 * FLOOD; i++)
        sem_post(&gate);
    run_until(&greedy, 2 * FLOOD);
    is_int(greedy.done, 2 * FLOOD, "every task that waited is done");

    offload_start(OFFLOAD_COMPUTE, "light", pass, count, &light);
    offload_close();
    is_int(light.failed, 1, "closing fails what still waits");
    loop_close();
    return tap_done();
}
