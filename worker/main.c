/* paddock-worker: runs one host's sandboxes for the servers. */
#include "paddock/base/heap.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/process.h"
#include "paddock/http/link_client.h"
#include "paddock/net/resolver.h"
#include "worker/base/confine.h"
#include "worker/base/job.h"
#include "worker/base/precedence.h"
#include "worker/command_line.h"
#include "worker/control/api.h"
#include "worker/control/discards.h"
#include "worker/control/identity.h"
#include "worker/control/leaving.h"
#include "worker/control/orders.h"
#include "worker/control/prefetch.h"
#include "worker/control/pressure.h"
#include "worker/control/saves.h"
#include "worker/control/snapshot_jobs.h"
#include "worker/control/sync.h"
#include "worker/control/template_jobs.h"
#include "worker/disks/loan.h"
#include "worker/disks/losses.h"
#include "worker/disks/renames.h"
#include "worker/egress/egress.h"
#include "worker/images/image.h"
#include "worker/proxy/process.h"
#include "worker/runtime/container.h"
#include "worker/runtime/probe.h"
#include "worker/runtime/record.h"
#include "worker/runtime/skill_cache.h"
#include "worker/sandbox/channel.h"
#include "worker/sandbox/command.h"
#include "worker/sandbox/pool.h"
#include "worker/sandbox/supervisor.h"
#include "worker/sandbox/usage.h"
#include "worker/trees/base.h"
#include "worker/trees/jail.h"
#include "worker/trees/spool.h"
#include "worker/uplink/report.h"
#include "worker/uplink/servers.h"

#include <fcntl.h>
#include <sodium/core.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define REQUEST_SECONDS 30
#define SETTLE_SECONDS 5
#define REPORT_SECONDS 0.3
#define LOCK_SECONDS 5
#define LOCK_POLL_MICROSECONDS 20000

static struct http_server *server;
static struct timer *settling;
static double signalled_at, unmounting_at;

/* Whether everything that the worker accepted has reached a guest, where the next worker will find it. */
static bool is_settled(void)
{
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (sandbox->job || !TAILQ_EMPTY(&sandbox->waiters) || channel_unsent(sandbox->channel))
            return false;
    /* Under TLS, the last word on each link takes a turn of the loop to leave. */
    bool has_unsent = report_backlog() || http_server_has_unsent(server);
    return !snapshot_jobs_any() && (!has_unsent || loop_now() > signalled_at + REPORT_SECONDS);
}

/* A disk's last flush has no time limit, since only this worker can tell whether it lost writes. */
static bool has_flushed_and_told(void)
{
    if (loan_any_unmounting()) {
        unmounting_at = loop_now();
        return false;
    }
    return !report_backlog() || loop_now() > unmounting_at + REPORT_SECONDS;
}

/* What still waits when the time is up is refused. The next worker could not tell that it never started. */
static void settle(void *arg)
{
    double late = loop_now() - signalled_at - SETTLE_SECONDS;
    struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &sandboxes, link)
        if (late > 0)
            sandbox_release_waiters(
                sandbox, &(struct error){"worker_unavailable", "The worker was restarted. Try again."});
    bool done = is_settled() || (late > 0 && !report_backlog()) || late > REPORT_SECONDS;
    if (has_flushed_and_told() && done)
        event_base_loopbreak(loop);
    else
        timer_set(settling, 0.01);
}

static void stop(void)
{
    if (signalled_at == 0)
        signalled_at = loop_now();
    api_quiesce();
    timer_set(settling, 0);
}

/* A second signal does not wait for the saving. */
static void on_signal(void)
{
    if (settings.save_on_stop && !leaving_has_begun() && !identity_must_enrol()) {
        leaving_begin(stop);
        sync_now();
        return;
    }
    leaving_give_up("it was told to stop again");
    stop();
}

static const char *tenant_of(const char *scope_id)
{
    const struct sandbox *sandbox = sandbox_find(scope_id);
    return sandbox ? sandbox_tenant(sandbox) : "";
}

static int serve(struct error *err)
{
    server = http_server_open(&(struct http_settings){.listen = settings.listen,
                                                      .tls_certificate = settings.tls_certificate,
                                                      .tls_key = settings.tls_key,
                                                      .allow_plaintext = settings.allow_plaintext,
                                                      .request_seconds = REQUEST_SECONDS,
                                                      .on_request = api_serve},
                              err);
    if (!server)
        return -1;
    http_client_open(settings.ca_file);
    servers_open();
    report_open(&(struct report_events){.tenant_of = tenant_of, .on_truncate = command_truncate});
    base_open(pool_forget_base);
    skill_cache_open();
    losses_open();
    loan_open();
    saves_open(sync_now);
    usage_open();
    int result = supervisor_open(err);
    if (!result) {
        egress_start();
        pool_open();
        pressure_open(sync_now);
        sync_open(settings.url ? settings.url : http_server_url(server));
        log_info("listening on %s", http_server_url(server));
        settling = timer_new(settle, NULL);
        loop_run(on_signal);
        timer_free(settling);
    }
    leaving_close();
    egress_stop();
    pressure_close();
    renames_close();
    pool_close();
    discards_close();
    saves_close();
    snapshot_jobs_close();
    template_jobs_close();
    prefetch_close();
    usage_close();
    loan_close();
    job_close();
    base_close();
    skill_cache_close();
    sync_close();
    report_close();
    servers_close();
    http_server_close(TAKE(server));
    supervisor_close();
    orders_close();
    command_close();
    http_client_close();
    link_client_close();
    resolver_close();
    return result;
}

static int work(struct error *err)
{
    precedence_take();
    loop_open();
    heap_reuse_blocks(3 * MIB); /* a report of output takes blocks of up to 2 MiB */
    int result = identity_open(err) ||
                         egress_open(&(struct egress_events){command_note_egress, command_attribute}, err) ||
                         link_client_open(settings.ca_file, SIZE_MAX, err) || spool_clear(err) ||
                         probe_host(err) || image_open(settings.state_dir, err) || serve(err)
                     ? -1
                     : 0;
    image_close();
    egress_close();
    identity_close();
    event_base_loop(loop, EVLOOP_NONBLOCK); /* a TLS connection with a deferred callback is freed by that */
    loop_close();
    return result;
}

static size_t removals_left;
static struct error removal_failure;

static int remove_container(void *scope_id, json_t *result, struct error *err)
{
    AUTO_RECORD struct record *record = record_load(scope_id);
    return container_remove(record, false, err);
}

static void on_removed(void *scope_id, const json_t *result, const struct error *err)
{
    if (err)
        fail(&removal_failure, err->code, "stop the sandbox of %s: %s", (char *)scope_id, err->detail);
    if (!--removals_left)
        event_base_loopbreak(loop);
}

static int stop_sandboxes(struct error *err)
{
    static struct job_queue queue = {.width = 16};
    json_auto_t *scopes = record_list(err);
    if (!(removals_left = json_array_size(scopes)))
        return scopes ? 0 : -1;
    loop_open();
    for (size_t i = 0; i < json_array_size(scopes); i++)
        job_start(&(struct job_spec){.queue = &queue,
                                     .run = remove_container,
                                     .on_done = on_removed,
                                     .arg = (char *)json_string_value(json_array_get(scopes, i))});
    event_base_dispatch(loop);
    job_close();
    loop_close();
    *err = removal_failure;
    return *err->code ? -1 : 0;
}

static int run(struct error *err)
{
    if (geteuid())
        return fail(err, "forbidden", "paddock-worker makes namespaces and mounts, so it must run as root");
    AUTO_CLOSE int lock = open(settings.state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || fchmod(lock, 0700))
        return fail_errno(err, "open %s", settings.state_dir);
    /* If the last worker was killed just as it forked, its child still has the lock for a moment. */
    for (double deadline = loop_now() + LOCK_SECONDS; flock(lock, LOCK_EX | LOCK_NB);
         usleep(LOCK_POLL_MICROSECONDS))
        if (loop_now() > deadline)
            return fail(err, "conflict", "another worker is using %s; stop it, or give another --state-dir",
                        settings.state_dir);
    return settings.stop_sandboxes ? stop_sandboxes(err) : work(err);
}

int main(int argc, char **argv)
{
    struct error err = {.detail = "libsodium did not start"};
    int status = 1;
    if (argc == 2 && !strcmp(argv[1], JAIL_ARGUMENT))
        jail_main();
    if (argc == 2 && !strcmp(argv[1], CONFINE_PROXY_ARGUMENT))
        proxy_process_main();
    log_open("paddock-worker");
    umask(022);
    process_extend_path();
    if (sodium_init() < 0 || command_line_parse(argc, argv, &err)) {
        fprintf(stderr, "paddock-worker: %s\n", err.detail);
        status = 2;
    } else if (settings.check) {
        status = probe_print() ? 0 : 1;
    } else if (run(&err)) {
        log_error("%s", err.detail);
    } else {
        status = 0;
    }
    command_line_free();
    return status;
}
