#include "worker/sandbox/instance.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "worker/base/job.h"
#include "worker/disks/disk.h"
#include "worker/images/image.h"
#include "worker/runtime/container.h"
#include "worker/runtime/record.h"
#include "worker/runtime/skills.h"
#include "worker/sandbox/channel.h"
#include "worker/sandbox/command.h"
#include "worker/sandbox/stream.h"
#include "worker/uplink/report.h"

#include <fcntl.h>
#include <unistd.h>

#define HELLO_SECONDS 30
#define RETRY_SECONDS 5

static struct job_queue launches = {.width = 8}, handovers = {.width = 8}, removals = {.width = 8},
                        unpacks = {.width = 4};
/* A fork may have to wait for its base, and must not hold up other launches meanwhile. */
static struct job_queue forks = {.width = 8};

static void set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    static const bool allowed[4][4] = {
        [SANDBOX_STOPPED] = {[SANDBOX_STARTING] = true, [SANDBOX_STOPPING] = true},
        [SANDBOX_STARTING] = {[SANDBOX_READY] = true, [SANDBOX_STOPPING] = true},
        [SANDBOX_READY] = {[SANDBOX_STOPPING] = true},
        [SANDBOX_STOPPING] = {[SANDBOX_STOPPED] = true},
    };
    if (!allowed[sandbox->state][state])
        abort();
    sandbox->state = state;
    timer_stop(sandbox->patience);
    sandbox_nudge(sandbox);
}

void instance_note(struct sandbox *sandbox, const char *name, json_t *value)
{
    struct error err;
    if (!json_object_set_new(sandbox->record, name, value) && sandbox->state != SANDBOX_STOPPING &&
        record_save(sandbox->record, &err))
        log_error("%s", err.detail);
}

static void stop_watching(struct sandbox *sandbox)
{
    channel_close(TAKE(sandbox->channel));
    if (sandbox->death) {
        int pidfd = event_get_fd(sandbox->death);
        event_free(TAKE(sandbox->death));
        close(pidfd);
    }
    if (sandbox->oom_counter >= 0)
        close(TAKE_FD(sandbox->oom_counter));
}

void instance_release(struct sandbox *sandbox)
{
    stop_watching(sandbox);
    image_release(TAKE(sandbox->image));
    json_decref(TAKE(sandbox->record));
    sandbox->adopted = false;
}

void instance_release_waiters(struct sandbox *sandbox, const struct error *err)
{
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&sandbox->waiters));) {
        sandbox_unwait(waiter);
        waiter->on_ready(waiter->arg, err);
    }
}

void instance_end(struct sandbox *sandbox, const char *state)
{
    if (sandbox->state != SANDBOX_STARTING && sandbox->state != SANDBOX_READY)
        return;
    set_state(sandbox, SANDBOX_STOPPING);
    command_end_all(sandbox, state, false);
    stream_end_all(sandbox);
    stop_watching(sandbox);
}

void instance_cancel(struct sandbox *sandbox, const struct error *why)
{
    command_end_all(sandbox, "cancelled", true);
    instance_release_waiters(sandbox, why);
    instance_end(sandbox, "cancelled");
}

/* Takes the plan. */
static void start_job(struct sandbox *sandbox, json_t *plan, struct job_spec spec)
{
    json_decref(sandbox->plan);
    sandbox->plan = plan;
    spec.arg = sandbox;
    sandbox->job = job_start(&spec);
}

static void end_job(struct sandbox *sandbox)
{
    sandbox->job = NULL;
    sandbox_nudge(sandbox);
}

static void on_death(int fd, short what, void *arg)
{
    sandbox_fail(arg, "its first process ended");
}

static void watch(struct sandbox *sandbox)
{
    int pidfd = container_watch(sandbox->record);
    if (pidfd < 0) {
        sandbox_fail(sandbox, "its first process is gone");
        return;
    }
    sandbox->death = must(event_new(loop, pidfd, EV_READ, on_death, sandbox));
    event_add(sandbox->death, NULL);
    sandbox->oom_counter = open(json_str(sandbox->record, "oom_file"), O_RDONLY | O_CLOEXEC);
    timer_set(sandbox->patience, HELLO_SECONDS);
}

static int prepare(struct sandbox *sandbox, struct error *err)
{
    if (!(sandbox->image = image_find(json_str(sandbox->record, "image"), err)))
        return -1;
    image_hold(sandbox->image);
    return (sandbox->channel = channel_open(sandbox, err)) ? 0 : -1;
}

void instance_adopt(struct sandbox *sandbox)
{
    struct error err;
    sandbox->record = record_load(sandbox->scope_id);
    sandbox->generation = json_int(sandbox->record, "generation");
    sandbox->adopted = true;
    container_thaw(sandbox->record);
    set_state(sandbox, SANDBOX_STARTING);
    if (prepare(sandbox, &err))
        sandbox_fail(sandbox, err.detail);
    else
        watch(sandbox);
}

static void report_disk(const struct sandbox *sandbox, const char *state)
{
    if (!record_is_blank(sandbox->scope_id))
        report_add(&(struct report){
            .item = json_pack("{s:s,s:s,s:s}", "kind", "disk", "scope_id", sandbox->scope_id, "state", state),
            .linger = true});
}

static int sync_disks(void *arg, json_t *result, struct error *err)
{
    return file_sync(PATH("%s/disks", settings.state_dir), err);
}

static void on_handed_over(void *arg, const json_t *result, const struct error *err)
{
    end_job(arg);
    if (err)
        sandbox_fail(arg, err->detail);
    else
        report_disk(arg, "made");
}

bool instance_hand_over(struct sandbox *blank, const char *scope_id, json_int_t generation)
{
    /* Whatever fails, the scope is left with no disk or with a blank one, and the next worker can tidy up. */
    if (renameat2(AT_FDCWD, DISK_PATH("disks", blank->scope_id), AT_FDCWD, DISK_PATH("disks", scope_id),
                  RENAME_NOREPLACE) ||
        rename(RECORD_PATH(blank->scope_id, ""), RECORD_PATH(scope_id, ""))) {
        sandbox_fail(blank, "it could not be handed to a scope");
        return false;
    }
    /* Saved together: replacing a record that was just written waits for the disk. */
    blank->generation = generation;
    json_object_set_new(blank->record, "generation", json_integer(generation));
    instance_note(blank, "scope_id", json_string(scope_id));
    start_job(blank, NULL,
              (struct job_spec){.queue = &handovers, .run = sync_disks, .on_done = on_handed_over});
    return true;
}

static int run_launch(void *arg, json_t *result, struct error *err)
{
    return container_launch(((struct sandbox *)arg)->plan, result, err);
}

static void on_launched(void *arg, const json_t *result, const struct error *err)
{
    struct sandbox *sandbox = arg;
    end_job(sandbox);
    if (err) {
        sandbox_fail(sandbox, err->detail);
        return;
    }
    report_disk(sandbox, "made");
    json_object_set(sandbox->record, "oom_file", json_get(result, "oom_file"));
    instance_note(sandbox, "pid", json_incref(json_get(result, "pid")));
    if (sandbox->state == SANDBOX_STARTING)
        watch(sandbox);
}

static void launch(struct sandbox *sandbox)
{
    struct error err;
    const json_t *spec = sandbox->spec;
    if (disk_check_present(spec, &err)) {
        report_disk(sandbox, "missing");
        instance_release_waiters(sandbox, &err);
        return;
    }
    set_state(sandbox, SANDBOX_STARTING);
    sandbox->record = record_new(sandbox->scope_id, sandbox->generation, json_str(spec, "image"));
    if (record_create(sandbox->record, &err) || prepare(sandbox, &err)) {
        sandbox_fail(sandbox, err.detail);
        return;
    }
    json_t *plan = json_pack("{s:s,s:O,s:b,s:O*,s:O*}", "rootfs", sandbox->image->rootfs, "config",
                             sandbox->image->config, "strict", !json_is(spec, "profile", "standard"),
                             "limits", json_get(spec, "limits"), "memories", json_get(spec, "memories"));
    json_object_update(plan, sandbox->record);
    json_object_set(plan, "base", json_get(spec, "base"));
    start_job(sandbox, plan,
              (struct job_spec){.queue = json_get(spec, "base") ? &forks : &launches,
                                .run = run_launch,
                                .on_done = on_launched});
}

static int run_removal(void *arg, json_t *result, struct error *err)
{
    const json_t *plan = ((struct sandbox *)arg)->plan;
    return container_remove(plan, json_flag(plan, "erase"), err);
}

static void on_removed(void *arg, const json_t *result, const struct error *err)
{
    struct sandbox *sandbox = arg;
    end_job(sandbox);
    if (err) {
        log_fields("error", json_pack("{s:s}", "scope_id", sandbox->scope_id), "stop a sandbox: %s",
                   err->detail);
        instance_release_waiters(sandbox,
                                 &(struct error){"worker_unavailable",
                                                 "The scope's last sandbox has not stopped yet. Try again."});
        timer_set(sandbox->turn, RETRY_SECONDS);
        return;
    }
    instance_release(sandbox);
    set_state(sandbox, SANDBOX_STOPPED);
    if (sandbox->stopped >= 0)
        report_item(json_pack("{s:s,s:s,s:I}", "kind", "stopped", "scope_id", sandbox->scope_id, "generation",
                              sandbox->stopped));
    sandbox->stopped = sandbox->stop_when_idle = -1;
    if (json_flag(sandbox->plan, "erase")) {
        report_item(json_pack("{s:s,s:s}", "kind", "deleted", "scope_id", sandbox->scope_id));
        sandbox->erase = false;
    }
}

static void remove_container(struct sandbox *sandbox)
{
    json_t *plan = json_pack("{s:s,s:b}", "scope_id", sandbox->scope_id, "erase", sandbox->erase);
    json_object_update(plan, sandbox->record);
    start_job(sandbox, plan,
              (struct job_spec){.queue = &removals, .run = run_removal, .on_done = on_removed});
}

static int run_skills(void *arg, json_t *result, struct error *err)
{
    const struct sandbox *sandbox = arg;
    return skills_update(sandbox->scope_id, json_get(sandbox->plan, "shown"),
                         json_get(sandbox->plan, "wanted"), err);
}

static void on_skills(void *arg, const json_t *result, const struct error *err)
{
    struct sandbox *sandbox = arg;
    end_job(sandbox);
    if (!err)
        instance_note(sandbox, "skills", json_incref(json_get(sandbox->plan, "wanted")));
    else if (sandbox->state == SANDBOX_READY)
        instance_release_waiters(sandbox, err);
}

static void serve_waiters(struct sandbox *sandbox)
{
    json_t *listed = json_get(sandbox->spec, "skills"), *shown = json_get(sandbox->record, "skills");
    json_auto_t *wanted = listed ? json_incref(listed) : json_array();
    if (!sandbox->spec || json_equal(wanted, shown)) {
        instance_release_waiters(sandbox, NULL);
        return;
    }
    start_job(sandbox, json_pack("{s:O,s:O*}", "wanted", wanted, "shown", shown),
              (struct job_spec){.queue = &unpacks, .run = run_skills, .on_done = on_skills});
    instance_note(sandbox, "skills", json_null()); /* unknown, until the job has succeeded */
}

void instance_advance(struct sandbox *sandbox)
{
    bool wanted = !TAILQ_EMPTY(&sandbox->waiters);
    switch (sandbox->state) {
    case SANDBOX_STOPPED:
        if (sandbox->erase)
            set_state(sandbox, SANDBOX_STOPPING);
        else if (wanted)
            launch(sandbox);
        break;
    case SANDBOX_STARTING:
        if (channel_is_connected(sandbox->channel))
            set_state(sandbox, SANDBOX_READY);
        break;
    case SANDBOX_READY:
        if (wanted)
            serve_waiters(sandbox);
        break;
    case SANDBOX_STOPPING:
        remove_container(sandbox);
        break;
    }
}
