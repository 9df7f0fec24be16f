#include "worker/sandbox/instance.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/protocol/guest.h"
#include "worker/base/job.h"
#include "worker/disks/disk.h"
#include "worker/disks/holdings.h"
#include "worker/egress/egress.h"
#include "worker/egress/trust.h"
#include "worker/images/image.h"
#include "worker/runtime/container.h"
#include "worker/runtime/host_memory.h"
#include "worker/runtime/meter.h"
#include "worker/runtime/netns.h"
#include "worker/runtime/probe.h"
#include "worker/runtime/record.h"
#include "worker/runtime/skill_cache.h"
#include "worker/runtime/skills.h"
#include "worker/sandbox/channel.h"
#include "worker/sandbox/command.h"
#include "worker/sandbox/custody.h"
#include "worker/sandbox/room.h"
#include "worker/sandbox/services.h"
#include "worker/sandbox/sleep.h"
#include "worker/sandbox/stream.h"
#include "worker/sandbox/usage.h"
#include "worker/uplink/report.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define HELLO_SECONDS 30
#define RETRY_SECONDS 5

static struct job_queue launches = {.width = 8}, mounts = {.width = 8}, removals = {.width = 8},
                        unpacks = {.width = 8};
/* A fork may have to wait for its base, and must not hold up other launches meanwhile. */
static struct job_queue forks = {.width = 8};

/* For the next worker. While the container is being removed, so is the record's folder. */
static void save_record(struct sandbox *sandbox)
{
    struct error err;
    sandbox->record_unsaved = sandbox->state != SANDBOX_STOPPING && record_save(sandbox->record, &err);
    if (sandbox->record_unsaved)
        log_error("%s", err.detail);
}

/* Whether its waiters can go on. The next worker would lose work that began with the record out of date. */
static bool has_saved_record(struct sandbox *sandbox)
{
    if (sandbox->record_unsaved)
        save_record(sandbox);
    if (!sandbox->record_unsaved)
        return true;
    sandbox_release_waiters(
        sandbox, &(struct error){"worker_unavailable",
                                 "The worker cannot write to its own disk, which may be full. Try again."});
    return false;
}

void instance_set_generation(struct sandbox *sandbox, json_int_t generation)
{
    sandbox->generation = generation;
    if (sandbox->record) {
        sandbox->record->generation = generation;
        save_record(sandbox);
    }
}

static void clear_job_input(struct sandbox *sandbox)
{
    description_release(TAKE(sandbox->job_input.description));
    skill_list_clear(&sandbox->job_input.shown);
    sandbox->job_input.erase = false;
}

static void start_job(struct sandbox *sandbox, struct job_spec spec)
{
    clear_job_input(sandbox);
    if (sandbox->description)
        sandbox->job_input.description = description_hold(sandbox->description);
    spec.arg = sandbox;
    sandbox_start_job(sandbox, &spec);
}

static void stop_watching(struct sandbox *sandbox)
{
    room_unmounting(sandbox);
    services_forget(sandbox);
    channel_close(TAKE(sandbox->channel));
    if (sandbox->death) {
        int pidfd = event_get_fd(sandbox->death);
        event_free(TAKE(sandbox->death));
        close(pidfd);
    }
    meter_close(TAKE(sandbox->meter));
}

void instance_release(struct sandbox *sandbox)
{
    sleep_release(sandbox);
    usage_release(sandbox);
    stop_watching(sandbox);
    room_leave(sandbox);
    custody_doubt(sandbox);
    image_release(TAKE(sandbox->image));
    record_free(TAKE(sandbox->record));
    clear_job_input(sandbox);
    sandbox->adopted = sandbox->guest_outdated = sandbox->record_unsaved = false;
}

void instance_end(struct sandbox *sandbox, const char *state)
{
    if (sandbox->state != SANDBOX_STARTING && sandbox->state != SANDBOX_READY)
        return;
    command_end_all(sandbox, state, false);
    usage_end(sandbox);
    sleep_end(sandbox, !strcmp(state, "lost"));
    sandbox_set_state(sandbox, SANDBOX_STOPPING);
    stream_end_all(sandbox);
    stop_watching(sandbox);
}

void instance_cancel(struct sandbox *sandbox, const struct error *why)
{
    command_end_all(sandbox, "cancelled", true);
    sandbox_release_waiters(sandbox, why);
    instance_end(sandbox, "cancelled");
}

void instance_erase(struct sandbox *sandbox, const struct error *why)
{
    sandbox->erase = true;
    instance_cancel(sandbox, why);
    sandbox_nudge(sandbox);
}

/* Those who still wait get a new container. With none, the database hears that the sandbox is gone. */
static void report_death(const struct sandbox *sandbox)
{
    if (TAILQ_EMPTY(&sandbox->waiters) && sandbox->generation)
        report_item(json_pack("{s:s,s:s,s:I}", "kind", "died", "scope_id", sandbox->scope_id, "generation",
                              sandbox->generation));
}

void instance_fail(struct sandbox *sandbox, const char *why)
{
    struct error err;
    if (sandbox->state == SANDBOX_STOPPING || sandbox->state == SANDBOX_STOPPED)
        return;
    log_fields("error", json_pack("{s:s}", "scope_id", sandbox->scope_id), "a sandbox failed: %s", why);
    fail(&err, "worker_unavailable", "The sandbox did not start: %s", why);
    /* One that had worked is replaced for those who wait. One that did not start would fail again. */
    bool replace = sandbox->description && (sandbox->state == SANDBOX_READY || sandbox->adopted);
    instance_end(sandbox, "lost");
    if (!replace)
        sandbox_release_waiters(sandbox, &err);
    report_death(sandbox);
}

void instance_end_for_memory(struct sandbox *sandbox)
{
    command_end_for_memory(sandbox);
    instance_end(sandbox, "cancelled");
    container_kill(sandbox->record); /* the job that removes it may have to wait for its turn */
    /* Only calls about a command come with no description, and no command is left. */
    if (!sandbox->description)
        sandbox_release_waiters(sandbox, &(struct error){"conflict", "The command is not running."});
    report_death(sandbox);
}

static int on_guest_connected(void *arg, json_int_t version, const json_t *commands, struct error *err)
{
    struct sandbox *sandbox = arg;
    sandbox->guest_outdated = version != GUEST_VERSION;
    sandbox->has_trust = false;
    /* Starting it again would give the same guest. */
    if (sandbox->guest_outdated && !sandbox->adopted)
        return fail(
            err, "internal",
            "%s speaks version %lld of its protocol, and the worker %d; install both from one release, "
            "and restart the worker",
            settings.guest, version, GUEST_VERSION);
    if (sandbox->adopted)
        command_adopt_all(sandbox, commands);
    sandbox_nudge(sandbox);
    return 0;
}

static int on_guest_event(void *arg, const struct guest_message *event, const struct frame *frame,
                          struct error *err)
{
    return command_take_event(arg, event, frame, err);
}

static void on_guest_proxy(void *arg, struct bufferevent *connection, const char *claimed_id)
{
    const struct sandbox *sandbox = arg;
    bool interactive;
    const char *id = command_attribute(sandbox->scope_id, claimed_id, &interactive);
    egress_accept(sandbox->egress, connection, id, interactive);
}

/* Without a listener, the guest goes on relaying. */
static void on_guest_listen(void *arg, struct bufferevent *connection)
{
    const struct sandbox *sandbox = arg;
    int listener = sandbox->death && netns_can_enter(sandbox->record)
                       ? netns_listen_for_proxy(event_get_fd(sandbox->death))
                       : -1;
    if (listener >= 0)
        egress_listen(sandbox->egress, listener, connection);
    else
        bufferevent_free(connection);
}

static void on_guest_failure(void *arg, const char *why)
{
    instance_fail(arg, why);
}

static void on_guest_caught_up(void *arg)
{
    struct sandbox *sandbox = arg;
    if (!TAILQ_EMPTY(&sandbox->waiters))
        sandbox_nudge(sandbox);
}

static void on_no_hello(void *arg)
{
    instance_fail(arg, "its guest did not call the worker");
}

static void on_death(int fd, short what, void *arg)
{
    instance_fail(arg, "its first process ended");
}

static void watch(struct sandbox *sandbox)
{
    struct error err = {.detail = "its first process is gone"};
    AUTO_CLOSE int pidfd = container_watch(sandbox->record);
    if (pidfd < 0 || room_mounted(sandbox, &err)) {
        instance_fail(sandbox, err.detail);
        return;
    }
    sandbox->death = must(event_new(loop, TAKE_FD(pidfd), EV_READ, on_death, sandbox));
    event_add(sandbox->death, NULL);
    sandbox->meter = meter_open(sandbox->record);
    deadline_set(&sandbox->hello_deadline, &sandbox->clock, HELLO_SECONDS, on_no_hello, sandbox);
}

static int prepare(struct sandbox *sandbox, struct error *err)
{
    static const struct channel_events events = {.on_connected = on_guest_connected,
                                                 .on_event = on_guest_event,
                                                 .on_proxy = on_guest_proxy,
                                                 .on_listen = on_guest_listen,
                                                 .on_caught_up = on_guest_caught_up,
                                                 .on_failure = on_guest_failure};
    if (!(sandbox->image = image_find(sandbox->record->image, err)))
        return -1;
    image_hold(sandbox->image);
    return (sandbox->channel = channel_open(sandbox->record, &sandbox->clock, &events, sandbox, err)) ? 0
                                                                                                      : -1;
}

void instance_adopt(struct sandbox *sandbox)
{
    struct error err;
    sandbox->record = record_load(sandbox->scope_id);
    sandbox->generation = sandbox->record->generation;
    sandbox->adopted = true;
    custody_adopt(sandbox);
    room_join(sandbox);
    sleep_adopt(sandbox);
    usage_begin(sandbox);
    sandbox_set_state(sandbox, SANDBOX_STARTING);
    if (prepare(sandbox, &err))
        instance_fail(sandbox, err.detail);
    else if (sandbox->record->lacks_memories && !record_is_blank(sandbox->scope_id))
        instance_fail(sandbox, "its worker ended while it was given its memories");
    else
        watch(sandbox);
    if (sandbox->sleep.frozen) /* its guest cannot call until it wakes */
        sandbox_set_state(sandbox, SANDBOX_READY);
}

/* Whether its waiters can go on. If they never can, they are told why. */
static bool has_disks(struct sandbox *sandbox)
{
    struct error err;
    enum custody_verdict verdict = custody_for_waiters(sandbox, &err);
    if (verdict == CUSTODY_OUTDATED)
        instance_end(sandbox, "lost");
    else if (verdict == CUSTODY_FAILED)
        sandbox_release_waiters(sandbox, &err);
    return verdict == CUSTODY_READY;
}

bool instance_hand_over(struct sandbox *blank, const struct description *wanted)
{
    const char *scope_id = wanted->scope_id;
    struct error ignored;
    /* Whatever fails, the scope is left with no disk or with a blank one, and the next worker can tidy up. */
    if (holdings_label(DISK_PATH("disks", blank->scope_id), wanted->tenant_id, 0, true, &ignored) ||
        renameat2(AT_FDCWD, DISK_PATH("disks", blank->scope_id), AT_FDCWD, DISK_PATH("disks", scope_id),
                  RENAME_NOREPLACE) ||
        rename(RECORD_PATH(blank->scope_id, ""), RECORD_PATH(scope_id, ""))) {
        instance_fail(blank, "it could not be handed to a scope");
        return false;
    }
    sandbox_rename(blank, scope_id);
    memcpy(blank->record->scope_id, blank->scope_id, ID_SIZE);
    memcpy(blank->record->tenant_id, wanted->tenant_id, ID_SIZE);
    snprintf(blank->record->memories_id, ID_SIZE, "%s", wanted->memories.id ? wanted->memories.id : "");
    custody_take_over(blank); /* the rest is done while the host's disk syncs */
    instance_set_generation(blank, wanted->generation);
    loan_rename(&blank->disk_room, DISK_PATH("disks", scope_id), wanted->tenant_id);
    usage_begin(blank);
    return true;
}

static int run_launch(void *arg, json_t *result, struct error *err)
{
    const struct sandbox *sandbox = arg;
    const struct description *wanted = sandbox->job_input.description;
    if (probe_catch_up(err) || trust_catch_up(err))
        return -1;
    return container_launch(&(struct plan){.record = sandbox->record,
                                           .image = sandbox->image,
                                           .strict = wanted->strict,
                                           .limits = wanted->limits,
                                           .memories = wanted->memories,
                                           .base = wanted->base,
                                           .template = wanted->template},
                            result, err);
}

static void on_launched(void *arg, const json_t *result, const struct error *err)
{
    struct sandbox *sandbox = arg;
    struct error malformed;
    if (err || record_note_launch(sandbox->record, result, &malformed)) {
        instance_fail(sandbox, err ? err->detail : malformed.detail);
        return;
    }
    probe_passed();
    host_memory_locate(sandbox->record);
    save_record(sandbox);
    if (sandbox->state != SANDBOX_STARTING)
        return;
    usage_begin(sandbox);
    watch(sandbox);
}

static void launch(struct sandbox *sandbox)
{
    struct error err;
    const struct description *wanted = sandbox->description;
    /* A call about a command brings no description, and may have waited while an adopted container ended. */
    if (!wanted) {
        sandbox_release_waiters(sandbox, &(struct error){"conflict", "The command is not running."});
        return;
    }
    if (!has_disks(sandbox))
        return;
    if (room_check(wanted, &err)) {
        sandbox_release_waiters(sandbox, &err);
        return;
    }
    custody_clear_way(sandbox);
    sandbox_set_state(sandbox, SANDBOX_STARTING);
    sandbox->record = record_new(sandbox->scope_id, sandbox->generation, wanted->image);
    memcpy(sandbox->record->kind, wanted->kind, sizeof wanted->kind);
    snprintf(sandbox->record->tenant_id, ID_SIZE, "%s", wanted->tenant_id ? wanted->tenant_id : "");
    snprintf(sandbox->record->memories_id, ID_SIZE, "%s", wanted->memories.id ? wanted->memories.id : "");
    sandbox->record->lacks_memories = wanted->memories.later;
    room_join(sandbox);
    room_prepare(sandbox);
    if (record_create(sandbox->record, &err) || prepare(sandbox, &err))
        instance_fail(sandbox, err.detail);
    else
        start_job(sandbox, (struct job_spec){.queue = wanted->base ? &forks : &launches,
                                             .run = run_launch,
                                             .on_done = on_launched});
}

static int run_removal(void *arg, json_t *result, struct error *err)
{
    const struct sandbox *sandbox = arg;
    /* A stopped sandbox has no record, but may have a disk to erase. */
    AUTO_RECORD struct record *none = record_new(sandbox->scope_id, 0, "");
    usage_read_last(sandbox, result);
    return container_remove(sandbox->record ? sandbox->record : none, sandbox->job_input.erase, err);
}

static void on_removed(void *arg, const json_t *result, const struct error *err)
{
    struct sandbox *sandbox = arg;
    if (err) {
        log_fields("error", json_pack("{s:s}", "scope_id", sandbox->scope_id), "stop a sandbox: %s",
                   err->detail);
        sandbox_release_waiters(sandbox,
                                &(struct error){"worker_unavailable",
                                                "The scope's last sandbox has not stopped yet. Try again."});
        timer_set(sandbox->turn, RETRY_SECONDS);
        return;
    }
    bool erased = sandbox->job_input.erase;
    usage_finish(sandbox, result);
    instance_release(sandbox);
    skill_cache_tidy();
    sandbox_set_state(sandbox, SANDBOX_STOPPED);
    if (sandbox->stopped >= 0)
        report_item(json_pack("{s:s,s:s,s:I}", "kind", "stopped", "scope_id", sandbox->scope_id, "generation",
                              sandbox->stopped));
    sandbox->stopped = sandbox->stop_when_idle = -1;
    if (erased) {
        report_item(json_pack("{s:s,s:s}", "kind", "deleted", "scope_id", sandbox->scope_id));
        sandbox->erase = false;
    }
}

static void remove_container(struct sandbox *sandbox)
{
    custody_clear_way(sandbox);
    room_join(sandbox); /* so that what is erased is no longer counted */
    start_job(sandbox, (struct job_spec){.queue = &removals, .run = run_removal, .on_done = on_removed});
    sandbox->job_input.erase = sandbox->erase;
}

static int run_memories(void *arg, json_t *result, struct error *err)
{
    const struct sandbox *sandbox = arg;
    return container_add_memories(&(struct plan){.record = sandbox->record,
                                                 .image = sandbox->image,
                                                 .memories = sandbox->job_input.description->memories},
                                  result, err);
}

static void on_memories(void *arg, const json_t *result, const struct error *err)
{
    struct sandbox *sandbox = arg;
    struct error failure;
    if (sandbox->state != SANDBOX_READY)
        return;
    if (!err)
        sandbox->record->devices.memories = (int)json_int(result, "device");
    if (err || room_mounted(sandbox, &failure)) {
        instance_fail(sandbox, err ? err->detail : failure.detail);
        return;
    }
    sandbox->record->lacks_memories = false;
    save_record(sandbox);
}

static void add_memories(struct sandbox *sandbox)
{
    const char *id = sandbox->description->memories.id;
    if (!id || strcmp(id, sandbox->record->memories_id) != 0) {
        instance_end(sandbox, "cancelled");
        return;
    }
    room_join(sandbox);
    room_prepare(sandbox);
    start_job(sandbox, (struct job_spec){.queue = &mounts, .run = run_memories, .on_done = on_memories});
}

static int run_skills(void *arg, json_t *result, struct error *err)
{
    const struct sandbox *sandbox = arg;
    const struct description *wanted = sandbox->job_input.description;
    json_t *shown = skills_update(&(struct skills_change){.record = sandbox->record,
                                                          .tenant_id = wanted->tenant_id,
                                                          .shown = &sandbox->job_input.shown,
                                                          .wanted = &wanted->skills},
                                  err);
    return shown ? json_object_set_new(result, "shown", shown) : -1;
}

/* If it shows only some of them, serve_waiters starts another job. */
static void on_skills(void *arg, const json_t *result, const struct error *err)
{
    struct sandbox *sandbox = arg;
    struct error malformed;
    skill_cache_tidy();
    if (!err && !skill_list_parse(json_get(result, "shown"), &sandbox->record->skills, &malformed))
        save_record(sandbox);
    else if (sandbox->state == SANDBOX_READY)
        sandbox_release_waiters(sandbox, err ? err : &malformed);
}

static void change_skills(struct sandbox *sandbox)
{
    /* What the folder shows is not known until the job has succeeded. */
    struct skill_list shown = sandbox->record->skills;
    sandbox->record->skills = (struct skill_list){0};
    sandbox->record_unsaved = true;
    if (!has_saved_record(sandbox)) {
        sandbox->record->skills = shown; /* as its file still says */
        sandbox->record_unsaved = false;
        return;
    }
    start_job(sandbox, (struct job_spec){.queue = &unpacks, .run = run_skills, .on_done = on_skills});
    sandbox->job_input.shown = shown;
}

/* False if its waiters must wait on. */
static bool wake(struct sandbox *sandbox)
{
    if (!sleep_wake(sandbox))
        return false;
    if (channel_is_connected(sandbox->channel))
        return true;
    sandbox_set_state(sandbox, SANDBOX_STARTING);
    deadline_set(&sandbox->hello_deadline, &sandbox->clock, HELLO_SECONDS, on_no_hello, sandbox);
    return false;
}

static void serve_waiters(struct sandbox *sandbox)
{
    if (!wake(sandbox) || !has_saved_record(sandbox))
        return;
    if (sandbox->record->lacks_memories && !record_is_blank(sandbox->scope_id)) {
        add_memories(sandbox);
        return;
    }
    if (!sandbox->description || skill_list_equal(&sandbox->description->skills, &sandbox->record->skills)) {
        usage_stir(sandbox);
        room_wake(sandbox);
        if (sandbox->description)
            meter_make_room(sandbox->meter, sandbox->description->limits.pids,
                            sandbox->command_count + sandbox->stream_count);
        if (!services_hold(sandbox))
            sandbox_release_waiters(sandbox, NULL);
        return;
    }
    change_skills(sandbox);
}

void instance_advance(struct sandbox *sandbox)
{
    bool wanted = !TAILQ_EMPTY(&sandbox->waiters);
    switch (sandbox->state) {
    case SANDBOX_STOPPED:
        if (sandbox->erase)
            sandbox_set_state(sandbox, SANDBOX_STOPPING);
        else if (wanted)
            launch(sandbox);
        break;
    case SANDBOX_STARTING:
        if (channel_is_connected(sandbox->channel))
            sandbox_set_state(sandbox, SANDBOX_READY);
        break;
    case SANDBOX_READY:
        if (wanted && has_disks(sandbox))
            serve_waiters(sandbox);
        else
            sleep_tend(sandbox);
        break;
    case SANDBOX_STOPPING:
        remove_container(sandbox);
        break;
    }
}
