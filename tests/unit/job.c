/* The worker's jobs take turns by tenant, and inherit no lock from another thread. */
/* Links: worker/base/job.c */
#include "worker/base/job.h"
#include "paddock/base/loop.h"
#include "tests/unit/tap.h"

#include <pthread.h>
#include <semaphore.h>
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

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* stands for those of glibc's resolver */
static sem_t locked, may_unlock;

static void *hold_lock(void *arg)
{
    pthread_mutex_lock(&lock);
    sem_post(&locked);
    sem_wait(&may_unlock);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static int try_lock(void *arg, json_t *result, struct error *err)
{
    return pthread_mutex_trylock(&lock) ? fail(err, "conflict", "it is held") : 0;
}

static void on_tried(void *outcome, const json_t *result, const struct error *err)
{
    *(const char **)outcome = result ? "free" : "held";
}

/* Starts a job while another thread has the lock, which it keeps for one turn of the loop or to the end. */
static bool job_finds_lock(const char *expected, bool kept)
{
    pthread_t thread;
    const char *outcome = NULL;
    if (sem_init(&locked, 0, 0) || sem_init(&may_unlock, 0, 0) ||
        pthread_create(&thread, NULL, hold_lock, NULL) || sem_wait(&locked))
        return false;
    job_start(&(struct job_spec){.queue = &queue, .run = try_lock, .on_done = on_tried, .arg = &outcome});
    do
        event_base_loop(loop, EVLOOP_ONCE);
    while (kept && !outcome);
    sem_post(&may_unlock);
    pthread_join(thread, NULL);
    while (!outcome)
        event_base_loop(loop, EVLOOP_ONCE);
    return !strcmp(outcome, expected);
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

    ok(job_finds_lock("free", false), "a job is not forked until another thread has ended");
    ok(job_finds_lock("held", true), "a thread that goes on does not hold jobs up for ever");
    job_close();
    loop_close();
    return tap_done();
}
