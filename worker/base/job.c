#include "worker/base/job.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/frame.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MESSAGE_MAX (16 * MIB)
#define PARENT_FD 3
#define THREAD_PATIENCE_SECONDS 1
#define THREAD_LOOK_SECONDS 0.001

/* One tenant's jobs in one queue. It exists while there are any. */
struct share {
    TAILQ_ENTRY(share) link;
    struct job_queue *queue;
    char *tenant_id;
    TAILQ_HEAD(, job) waiting;
    int running;
};

struct job {
    TAILQ_ENTRY(job) link, waiting_link;
    struct job_spec spec;
    struct share *share;
    enum { WAITING, HAS_SLOT, MAY_FORK, FORKED } stage;
    bool cancelled;
    pid_t pid;
    int pipe, pidfd;
    struct event *readable, *ended;
    struct evbuffer *in;
    json_t *outcome;
};

static TAILQ_HEAD(, job) jobs = TAILQ_HEAD_INITIALIZER(jobs);
static TAILQ_HEAD(, share) shares = TAILQ_HEAD_INITIALIZER(shares); /* the one served last is last */
static struct timer *scheduler;
static atomic_int lockless_threads;
static double put_off_at; /* 0 unless a fork is waiting for other threads to end */
static pid_t parent;      /* in a child */

static void tell_parent(json_t *message)
{
    struct error err;
    if (frame_write(PARENT_FD, message, NULL, 0, &err))
        _exit(1);
    json_decref(message);
}

int job_isolate_mounts(struct error *err)
{
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
        return fail_errno(err, "make a mount namespace");
    return 0;
}

static void kill_group(int number)
{
    kill(0, SIGKILL);
}

void job_tie_programs(void)
{
    signal(SIGHUP, kill_group);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
}

void job_tie(void)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        _exit(1);
}

void job_progress(json_t *progress)
{
    tell_parent(json_pack("{s:o}", "progress", progress));
}

static _Noreturn void run_child(const struct job_spec *spec, int pipe, pid_t worker)
{
    struct error err = {"internal", "a job of the worker failed"};
    setsid();
    parent = worker;
    job_tie();
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    int given = spec->fd ? fcntl(spec->fd, F_DUPFD, JOB_FD + 1) : 0; /* out of the way of both numbers */
    if ((pipe != PARENT_FD && dup3(pipe, PARENT_FD, O_CLOEXEC) < 0) ||
        (given && dup3(given, JOB_FD, O_CLOEXEC) < 0) || close_range(given ? JOB_FD + 1 : JOB_FD, ~0U, 0))
        _exit(1);
    json_t *result = json_object();
    tell_parent(spec->run(spec->arg, result, &err) ? error_to_json(&err)
                                                   : json_pack("{s:o}", "result", result));
    _exit(0);
}

/* Returns the descriptor on which the child talks, or -1. */
static int fork_child(const struct job_spec *spec, pid_t *pid, struct error *err)
{
    int ends[2];
    pid_t worker = getpid();
    if (pipe2(ends, O_CLOEXEC))
        return fail_errno(err, "start a job");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    if ((*pid = fork()) < 0)
        return fail_errno(err, "start a job");
    if (!*pid)
        run_child(spec, theirs, worker);
    return TAKE_FD(ours);
}

static const json_t *result_of(const json_t *outcome, struct error *err)
{
    const json_t *result = json_get(outcome, "result");
    if (!result && !error_from_json(outcome, err))
        fail(err, "internal", "a job of the worker died; the host may be out of memory");
    return result;
}

static struct share *share_of(struct job_queue *queue, const char *tenant_id)
{
    struct share *share;
    TAILQ_FOREACH (share, &shares, link) {
        bool same = tenant_id && share->tenant_id ? !strcmp(tenant_id, share->tenant_id)
                                                  : tenant_id == share->tenant_id;
        if (share->queue == queue && same)
            return share;
    }
    share = xcalloc(sizeof *share);
    *share = (struct share){.queue = queue, .tenant_id = tenant_id ? xstrdup(tenant_id) : NULL};
    TAILQ_INIT(&share->waiting);
    TAILQ_INSERT_TAIL(&shares, share, link);
    return share;
}

static void leave_share(struct job *job)
{
    struct share *share = job->share;
    if (job->stage != WAITING) {
        share->running--;
        share->queue->running--;
    } else {
        TAILQ_REMOVE(&share->waiting, job, waiting_link);
    }
    if (!share->running && TAILQ_EMPTY(&share->waiting)) {
        TAILQ_REMOVE(&shares, share, link);
        free(share->tenant_id);
        free(share);
    }
}

static void release(struct job *job)
{
    TAILQ_REMOVE(&jobs, job, link);
    leave_share(job);
    if (job->in) {
        event_free(job->readable);
        event_free(job->ended);
        evbuffer_free(job->in);
        close(job->pipe);
        close(job->pidfd);
    }
    json_decref(job->outcome);
    free(job);
    timer_set(scheduler, 0);
}

static void finish(struct job *job, const json_t *result, const struct error *err)
{
    job->pid = 0;
    if (!job->cancelled)
        job->spec.on_done(job->spec.arg, result, result ? NULL : err);
    release(job);
}

static void on_readable(int fd, short what, void *arg)
{
    struct job *job = arg;
    struct error err;
    int got;
    while ((got = evbuffer_read(job->in, job->pipe, -1)) > 0)
        continue;
    if (!got)
        event_del(job->readable);
    for (struct frame frame = {0}; frame_take(job->in, MESSAGE_MAX, &frame, &err) > 0; frame_clear(&frame)) {
        const json_t *progress = json_get(frame.head, "progress");
        if (!progress && !job->outcome)
            job->outcome = json_incref(frame.head);
        else if (progress && job->spec.on_progress && !job->cancelled)
            job->spec.on_progress(job->spec.arg, progress);
    }
}

static void on_ended(int fd, short what, void *arg)
{
    struct job *job = arg;
    struct error err;
    on_readable(job->pipe, EV_READ, job);
    waitpid(job->pid, NULL, 0);
    finish(job, result_of(job->outcome, &err), &err);
}

static void kill_child(pid_t pid)
{
    kill(pid, SIGKILL); /* it may not lead a group yet */
    kill(-pid, SIGKILL);
}

static void take_slot(struct job *job)
{
    struct share *share = job->share;
    job->stage = job->spec.on_slot ? HAS_SLOT : MAY_FORK;
    share->running++;
    share->queue->running++;
    TAILQ_REMOVE(&share->waiting, job, waiting_link);
    TAILQ_REMOVE(&shares, share, link);
    TAILQ_INSERT_TAIL(&shares, share, link);
    if (job->spec.on_slot)
        job->spec.on_slot(job->spec.arg);
}

static int begin(struct job *job, struct error *err)
{
    job->stage = FORKED;
    AUTO_CLOSE int pipe = fork_child(&job->spec, &job->pid, err);
    if (pipe < 0)
        return -1;
    if ((job->pidfd = (int)syscall(SYS_pidfd_open, job->pid, 0)) < 0) {
        fail_errno(err, "watch a job");
        kill_child(job->pid);
        waitpid(job->pid, NULL, 0);
        return -1;
    }
    job->pipe = TAKE_FD(pipe);
    evutil_make_socket_nonblocking(job->pipe);
    job->in = must(evbuffer_new());
    job->readable = must(event_new(loop, job->pipe, EV_READ | EV_PERSIST, on_readable, job));
    job->ended = must(event_new(loop, job->pidfd, EV_READ, on_ended, job));
    event_add(job->readable, NULL);
    event_add(job->ended, NULL);
    return 0;
}

static bool may_start(const struct share *share)
{
    const struct job_queue *queue = share->queue;
    int kept = share->tenant_id && share->running ? (queue->width + 3) / 4 : 0;
    return !TAILQ_EMPTY(&share->waiting) && queue->running + kept < queue->width;
}

static struct job *next_job(void)
{
    const struct share *share, *best = NULL;
    TAILQ_FOREACH (share, &shares, link)
        if (may_start(share) && (!best || share->running < best->running))
            best = share;
    return best ? TAILQ_FIRST(&best->waiting) : NULL;
}

void job_count_lockless_threads(int change)
{
    lockless_threads += change;
}

static bool has_other_threads(void)
{
    struct stat threads; /* the folder has two links, and one more for each thread */
    return !stat("/proc/self/task", &threads) && (int)threads.st_nlink - 2 > 1 + lockless_threads;
}

/* Names are looked up on threads, ours and libcurl's. A child that is forked while one of those has a lock of
 * glibc's resolver hangs for ever, at its own first look-up or when a thread of its own ends. A look-up that
 * outlasts our patience is waiting for the network, and has no lock meanwhile. */
static bool must_put_off_forks(void)
{
    if (put_off_at == 0)
        put_off_at = loop_now();
    return loop_now() < put_off_at + THREAD_PATIENCE_SECONDS && has_other_threads();
}

static void schedule(void *arg)
{
    struct error err;
    struct job *job;
    while ((job = next_job()))
        take_slot(job);
    TAILQ_FOREACH (job, &jobs, link) {
        if (job->stage != MAY_FORK)
            continue;
        if (must_put_off_forks()) {
            timer_set(scheduler, THREAD_LOOK_SECONDS);
            return;
        }
        if (begin(job, &err)) {
            finish(job, NULL, &err); /* this may change the list, and schedules again */
            return;
        }
    }
    put_off_at = 0;
}

struct job *job_start(const struct job_spec *spec)
{
    struct job *job = xcalloc(sizeof *job);
    job->spec = *spec;
    job->share = share_of(spec->queue, spec->tenant_id);
    TAILQ_INSERT_TAIL(&jobs, job, link);
    TAILQ_INSERT_TAIL(&job->share->waiting, job, waiting_link);
    if (!scheduler)
        scheduler = timer_new(schedule, NULL);
    timer_set(scheduler, 0);
    return job;
}

void job_proceed(struct job *job)
{
    job->stage = MAY_FORK;
    timer_set(scheduler, 0);
}

void job_give(struct job *job, int fd)
{
    job->spec.fd = fd;
}

void job_cancel(struct job *job)
{
    if (!job)
        return;
    job->cancelled = true;
    if (job->stage != FORKED)
        release(job);
    else if (job->pid > 0)
        kill_child(job->pid);
}

json_t *job_wait(int (*run)(void *arg, json_t *result, struct error *err), void *arg, struct error *err)
{
    pid_t pid = 0;
    AUTO_FRAME struct frame frame = {0};
    AUTO_CLOSE int pipe = fork_child(&(struct job_spec){.run = run, .arg = arg}, &pid, err);
    if (pipe < 0)
        return NULL;
    while (frame_read(pipe, MESSAGE_MAX, &frame, err) > 0 && json_get(frame.head, "progress"))
        frame_clear(&frame);
    waitpid(pid, NULL, 0);
    return json_incref((json_t *)result_of(frame.head, err));
}

void job_close(void)
{
    TAILQ_FOREACH_SAFE (job, &jobs, link) {
        if (job->pid > 0) {
            kill_child(job->pid);
            waitpid(job->pid, NULL, 0);
        }
        release(job);
    }
    timer_free(TAKE(scheduler));
    put_off_at = 0;
}
