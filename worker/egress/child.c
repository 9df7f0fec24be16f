#include "worker/egress/child.h"

#include "paddock/base/error_json.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/base/confine.h"
#include "worker/base/settings.h"
#include "worker/egress/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_SECONDS 60
#define STOP_SECONDS 2
#define RESTART_SECONDS 1 /* between two starts */
#define REAP_SECONDS 0.01
#define PATIENCE_SYNCS 30   /* counted in syncs, since seconds also pass while the host is paused */
#define JOURNAL_RESERVE MIB /* so that connections can start while the file system is full */

static const struct child_events *events;
static struct conduit *conduit;
static int far_end = -1; /* of the conduit, until a process has it */
static pid_t pid;
static unsigned generation, unanswered;
static bool has_started, has_journal;
static struct error failure;
static double started_at, server_seen_at;
static struct timer *restart;

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    if (json_is(frame->head, "op", "started") && !has_started) {
        has_started = !error_from_json(frame->head, &failure);
        return has_started ? 0 : fail(err, failure.code, "%s", failure.detail);
    }
    if (json_is(frame->head, "op", "echo") && json_object_size(frame->head) == 1) {
        unanswered = 0;
        return 0;
    }
    return events->on_frame(frame, err);
}

static void replace(void *arg, const char *why)
{
    log_error("the proxy is being replaced, and its connections are lost: %s", why);
    if (pid > 0)
        kill(pid, SIGKILL);
    conduit_free(TAKE(conduit));
    if (far_end >= 0)
        close(TAKE_FD(far_end));
    events->on_lost();
    timer_set(restart, 0);
}

static void tell_server_seen(void)
{
    child_send(json_pack("{s:s,s:f}", "op", "seen", "at", server_seen_at), NULL, 0);
}

/* Connections can be queued from now on, though no process may be there to take them yet. */
static int prepare(struct error *err)
{
    static const struct conduit_events conduit_events = {
        .on_frame = on_frame, .on_end = replace, .frame_max = CONDUIT_WORKER_FRAME_MAX};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail_errno(err, "start the proxy");
    conduit = conduit_new(ends[0], &conduit_events, NULL);
    far_end = ends[1];
    generation++;
    unanswered = 0;
    has_started = has_journal = false;
    child_send(json_pack("{s:s,s:b,s:s,s:O*,s:O*,s:O*,s:s*,s:s*}", "op", "start", "replaces", generation > 1,
                         "authority", trust_authority(), "pins", settings.pins, "blocks", settings.blocks,
                         "nameservers", settings.nameservers, "resolv_conf", settings.resolv_conf, "ca_file",
                         settings.egress_ca_file),
               NULL, 0);
    tell_server_seen();
    return 0;
}

static int spawn(struct error *err)
{
    started_at = loop_now();
    if ((pid = confine_start(CONFINE_PROXY_ARGUMENT, far_end, true)) < 0)
        return fail_errno(err, "start the proxy");
    close(TAKE_FD(far_end));
    return 0;
}

/* The last process must be gone before the next reads the journal. */
static void on_restart(void *arg)
{
    struct error err;
    bool failed = !conduit && prepare(&err);
    if (pid > 0 && waitpid(pid, NULL, WNOHANG))
        pid = 0;
    if (!failed && (pid > 0 || loop_now() < started_at + RESTART_SECONDS)) {
        timer_set(restart, REAP_SECONDS);
    } else if (failed || spawn(&err)) {
        log_error("%s", err.detail);
        timer_set(restart, RESTART_SECONDS);
    } else {
        child_offer_journal();
    }
}

/* A worker must start on a full file system, so a failure here is tried again at the next connection or sync.
 */
void child_offer_journal(void)
{
    static int last_problem;
    if (has_journal || !conduit)
        return;
    int fd = open(PATH("%s/connections", settings.state_dir), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int problem = fd < 0 || fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, JOURNAL_RESERVE) ? errno : 0;
    if (problem && problem != last_problem)
        log_error("record connections in %s/connections: %s", settings.state_dir, strerror(problem));
    last_problem = problem;
    if (fd < 0)
        return;
    has_journal = true;
    conduit_pass(conduit, fd);
    child_send(json_pack("{s:s}", "op", "journal"), NULL, 0);
}

void child_server_seen(void)
{
    server_seen_at = loop_now();
    tell_server_seen();
    child_offer_journal();
    child_send(json_pack("{s:s}", "op", "echo"), NULL, 0);
    if (conduit && ++unanswered > PATIENCE_SYNCS)
        replace(NULL, "it does not answer");
}

static bool is_started(void)
{
    return has_started;
}

static bool never(void)
{
    return false;
}

int child_open(const struct child_events *given, struct error *err)
{
    events = given;
    restart = timer_new(on_restart, NULL);
    server_seen_at = loop_now();
    if (prepare(err) || spawn(err))
        return -1;
    conduit_wait(conduit, is_started, START_SECONDS);
    if (has_started)
        return 0;
    return *failure.code ? fail(err, failure.code, "%s", failure.detail)
                         : fail(err, "internal", "the proxy did not start");
}

void child_close(void)
{
    child_send(json_pack("{s:s}", "op", "stop"), NULL, 0);
    if (conduit && far_end < 0)
        conduit_wait(conduit, never, STOP_SECONDS);
    if (pid > 0) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        pid = 0;
    }
    conduit_free(TAKE(conduit));
    if (far_end >= 0)
        close(TAKE_FD(far_end));
    timer_free(TAKE(restart));
}

struct conduit *child_conduit(void)
{
    return conduit;
}

unsigned child_generation(void)
{
    return conduit ? generation : 0;
}

void child_send(json_t *head, const void *data, size_t size)
{
    if (conduit)
        conduit_send(conduit, head, data, size);
    else
        json_decref(head);
}
