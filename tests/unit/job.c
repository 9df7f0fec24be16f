/* The worker's jobs take turns by tenant. */
/* Links: worker/base/job.c */
#include "worker/base/job.h"
#include "paddock/base/loop.h"
#include "tests/unit/tap.h"

#include <unistd.h>

static struct job_queue queue = {.width = 4};
static struct job *running[128]; /* by name: a letter, which each job has to itself */
static char started[32];

static int run_until_killed(void *arg, json_t *result, struct error *err)
{
    job_progress(json_object());
    return pause();
}

static void on_started(void *arg, const json_t *progress)
{
    started[strlen(started)] = *(const char *)arg;
}

static void submit(const char *tenant_id, const char *names)
{
    for (; *names; names++)
        running[(int)*names] = job_start(&(struct job_spec){.queue = &queue,
                                                            .tenant_id = tenant_id,
                                                            .run = run_until_killed,
                                                            .on_progress = on_started,
                                                            .arg = (char *)names});
}

/* Whether exactly the named jobs start next, in any order, and leave `total` running. */
static bool start(const char *names, int total)
{
    memset(started, 0, sizeof started);
    while (strlen(started) < strlen(names))
        event_base_loop(loop, EVLOOP_ONCE);
    return strspn(started, names) == strlen(started) && queue.running == total;
}

int main(void)
{
    loop_open();
    submit("greedy", "abcdef");
    ok(start("abc", 3), "one tenant does not get the last slot");
    submit("second", "mno");
    ok(start("m", 4), "a tenant with nothing running gets it, ahead of older jobs");
    submit("third", "x");
    submit("fourth", "y");
    job_cancel(running['m']);
    ok(start("n", 4), "of those with nothing running, the one that has waited longest goes first");
    job_cancel(running['n']);
    ok(start("x", 4), "and then waits for the others");
    job_cancel(running['a']);
    ok(start("y", 4), "a slot that the greedy tenant frees goes to another");
    job_close();

    submit(NULL, "abcde");
    ok(start("abcd", 4), "the worker's own work may use every slot");
    job_close();
    loop_close();
    return tap_done();
}
