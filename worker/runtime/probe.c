#include "worker/runtime/probe.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "paddock/protocol/frame.h"
#include "worker/base/job.h"
#include "worker/disks/host_room.h"
#include "worker/runtime/cgroup.h"
#include "worker/runtime/container.h"
#include "worker/runtime/host_memory.h"
#include "worker/runtime/record.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#define TRIAL_SCOPE "00000000-0000-0000-0000-000000000000"
#define HELLO_MILLISECONDS 20000
#define FIXED_RUNC "1.2.8"

static bool trial_is_due;

static bool is_root(const char *item)
{
    return !geteuid();
}

static bool has_runtime(const char *item)
{
    return process_exists(settings.runtime);
}

static bool has_loop_devices(const char *item)
{
    return !access("/dev/loop-control", F_OK);
}

static bool has_sysfs(const char *item)
{
    return !access("/sys/block", W_OK);
}

static bool can_limit_swap(const char *item)
{
    struct error err;
    AUTO_FREE char *swaps = file_load("/proc/swaps", &err);
    bool has_swap = swaps && strchr(swaps, '/');
    return !has_swap || cgroup_counts_swap() || json_lists(settings.waived, "memory");
}

static bool has_seccomp(const char *item)
{
    return prctl(PR_GET_SECCOMP) >= 0;
}

static const struct need {
    const char *item;
    bool (*is_met)(const char *item);
    bool waivable;
    const char *cure;
} needs[] = {
    {"root", is_root, false, "the worker makes namespaces and mounts; run it as root"},
    {"runtime", has_runtime, false,
     "the OCI runtime is not on PATH; install runc, or name another with --runtime"},
    {"mke2fs", process_exists, false, "disks cannot be formatted; install e2fsprogs"},
    {"loop", has_loop_devices, false,
     "there is no /dev/loop-control; run `modprobe loop`, or give this container the host's /dev"},
    {"sysfs", has_sysfs, false,
     "/sys is read-only, so disks cannot be limited; mount it writable for the worker"},
    {"memory", cgroup_has_controller, true,
     "the memory cgroup controller is missing; boot with cgroup_enable=memory, or delegate it to the worker"},
    {"swap", can_limit_swap, true, "swap is on but not accounted; boot with swapaccount=1, or turn swap off"},
    {"cpu", cgroup_has_controller, true,
     "the cpu cgroup controller is missing; mount it, or delegate it to the worker"},
    {"pids", cgroup_has_controller, true,
     "the pids cgroup controller is missing; mount it, or delegate it to the worker"},
    {"seccomp", has_seccomp, true, "the kernel has no seccomp; use one built with CONFIG_SECCOMP_FILTER"},
};

static int check_need(const struct need *need, struct error *err)
{
    if (json_lists(settings.waived, need->item) || need->is_met(need->item))
        return 0;
    return fail(err, "internal", "%s: %s%s", need->item, need->cure,
                need->waivable ? PATH("; or run without it, with --waive %s", need->item) : "");
}

static int start_trial(void *arg, json_t *result, struct error *err)
{
    struct record *record = arg;
    /* The guest is static, so an empty image will do. */
    struct image image = {.rootfs = RECORD_PATH(TRIAL_SCOPE, "image"),
                          .user = {.uid = 1000, .gid = 1000, .name = "user", .home = "/home/user"}};
    struct plan plan = {.record = record,
                        .image = &image,
                        .strict = true,
                        .limits = {.cpus = 1, .memory_mb = 64, .pids = 16, .disk_mb = 16}};
    AUTO_CLOSE int listener = record_create(record, err) || file_make_folder(image.rootfs, 0755, err)
                                  ? -1
                                  : record_listen(TRIAL_SCOPE, err);
    if (listener < 0 || container_launch(&plan, result, err) || record_note_launch(record, result, err))
        return -1;
    AUTO_CLOSE int pidfd = container_watch(record);
    struct pollfd events[] = {{.fd = listener, .events = POLLIN}, {.fd = pidfd, .events = POLLIN}};
    if (pidfd < 0 || poll(events, COUNT(events), HELLO_MILLISECONDS) < 1 || !events[0].revents)
        return fail(err, "internal", "%s did not call from inside it", settings.guest);
    AUTO_FREE char *status = file_load(PATH("/proc/%d/status", record->pid), err);
    if (status && !strstr(status, "\nSeccomp:\t2") && !json_lists(settings.waived, "seccomp"))
        return fail(err, "internal",
                    "%s applied no seccomp filter; use a build that has seccomp, or --waive seccomp",
                    settings.runtime);
    return status ? 0 : -1;
}

static int remove_trial(void *record, json_t *result, struct error *err)
{
    return container_remove(record, true, err);
}

static int try_sandbox(struct error *err)
{
    struct error late;
    AUTO_RECORD struct record *left = record_load(TRIAL_SCOPE), *record = record_new(TRIAL_SCOPE, 0, "trial");
    json_auto_t *cleared = job_wait(remove_trial, left, err);
    json_auto_t *started = cleared ? job_wait(start_trial, record, err) : NULL;
    bool launched = started && !record_note_launch(record, started, err);
    if (launched)
        host_memory_locate(record);
    json_auto_t *removed = job_wait(remove_trial, record, launched ? err : &late);
    if (launched && removed)
        return 0;
    return fail(err, "internal",
                "sandbox: a trial failed: %s. A worker needs Linux 5.19 or later, user namespaces, "
                "overlayfs, and a state folder on ext4, XFS or Btrfs",
                err->detail);
}

int probe_host(struct error *err)
{
    for (size_t i = 0; i < COUNT(needs); i++) {
        if (check_need(&needs[i], err))
            return fail(err, err->code, "this host lacks %s", err->detail);
        if (json_lists(settings.waived, needs[i].item))
            log_fields("warning", NULL, "%s is waived: it is not enforced on sandboxes", needs[i].item);
    }
    if (json_lists(settings.waived, "tproxy"))
        log_fields("warning", NULL, "tproxy is waived: programs that ignore the HTTP proxy get no network");
    if (!try_sandbox(err))
        return 0;
    trial_is_due = host_room_is_short(host_room());
    if (!trial_is_due)
        return -1;
    log_fields("warning", NULL, "%s is full, so no sandbox can start until scopes are deleted",
               settings.state_dir);
    return 0;
}

int probe_catch_up(struct error *err)
{
    if (!trial_is_due)
        return 0;
    AUTO_CLOSE int lock = open(RECORD_PATH("", ""), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return lock < 0 || flock(lock, LOCK_EX) ? fail_errno(err, "wait for a trial") : try_sandbox(err);
}

void probe_passed(void)
{
    trial_is_due = false;
}

/* In a folder of its own, since a worker may be running, but on the file system that a worker would use. */
static int try_elsewhere(struct error *err)
{
    static char folder[PATH_MAX];
    struct error late;
    char *draft =
        PATH("%s/paddock-check-XXXXXX", access(settings.state_dir, W_OK) ? "/var/tmp" : settings.state_dir);
    if (!mkdtemp(draft) || !realpath(draft, folder))
        return fail_errno(err, "sandbox: make a folder for a trial");
    settings.state_dir = folder;
    int result = try_sandbox(err);
    return process_remove_tree(folder, result ? &late : err) ? -1 : result;
}

static void warn_of_old_runtime(void)
{
    struct error err;
    AUTO_FREE char *text = NULL;
    if (process_run(&(struct process){.argv = ARGV(settings.runtime, "--version"), .output = &text}, &err) ||
        strncmp(text, "runc version ", 13) != 0)
        return;
    text[strcspn(text, "\n")] = '\0';
    if (strverscmp(text + 13, FIXED_RUNC) < 0)
        printf("warning  runtime: %s predates the fixes of " FIXED_RUNC
               "; upgrade it, and add only images that you trust\n",
               text);
}

bool probe_print(void)
{
    struct error err;
    bool fit = true;
    for (size_t i = 0; i < COUNT(needs); i++) {
        if (check_need(&needs[i], &err)) {
            printf("missing  %s\n", err.detail);
            fit = false;
        } else {
            printf("%-8s %s\n", json_lists(settings.waived, needs[i].item) ? "waived" : "ok", needs[i].item);
        }
    }
    warn_of_old_runtime();
    if (!fit)
        return false;
    fflush(stdout);
    fit = !try_elsewhere(&err);
    printf("%-8s %s\n", fit ? "ok" : "missing",
           fit ? "sandbox: a trial started, with its namespaces, limits and disk" : err.detail);
    return fit;
}
