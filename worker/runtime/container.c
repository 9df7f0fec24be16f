#include "worker/runtime/container.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "paddock/base/secret.h"
#include "worker/base/job.h"
#include "worker/disks/disk.h"
#include "worker/runtime/cgroup.h"
#include "worker/runtime/mounts.h"
#include "worker/runtime/oci.h"
#include "worker/runtime/own_boot_id.h"
#include "worker/runtime/record.h"
#include "worker/runtime/tproxy.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAME_SIZE 64
#define EXIT_SECONDS 30
#define LOOK_MICROSECONDS 100000

/* Several workers may share a host, and even a scope's id. */
static const char *name_of(const struct record *record, char name[NAME_SIZE])
{
    char hash[SECRET_HEX_SIZE];
    secret_hash(settings.state_dir, hash);
    snprintf(name, NAME_SIZE, "paddock-%.8s-%s", hash, record->started_as);
    return name;
}

static bool runtime_is(const struct record *record, const char *kind)
{
    return strstr(basename(record->runtime), kind);
}

bool container_is_gvisor(const struct record *record)
{
    return runtime_is(record, "runsc");
}

static int enter_namespace(const struct record *record, struct error *err)
{
    /* The runtime would hand these to the container. */
    unsetenv("NOTIFY_SOCKET");
    unsetenv("LISTEN_FDS");
    if (job_isolate_mounts(err))
        return -1;
    /* crun refuses a hybrid of cgroups v1 and v2. A host that is not one has nothing mounted here. */
    if (runtime_is(record, "crun"))
        umount2(CGROUP_MOUNT "/unified", MNT_DETACH);
    return 0;
}

static int run_runtime(const struct record *record, const char *const *arguments, const char *input,
                       struct error *err)
{
    const char *argv[16] = {record->runtime, "--root", RECORD_PATH(record->scope_id, "runtime")};
    size_t count = 3;
    if (container_is_gvisor(record)) {
        argv[count++] = "--network=none";
        argv[count++] = "--host-uds=open";
        argv[count++] = "--overlay2=none";
        argv[count++] = "--net-raw"; /* the guest adds its rule through a raw socket */
        argv[count++] = "--cpu-num-from-quota";
    }
    while (*arguments)
        argv[count++] = *arguments++;
    return process_run(&(struct process){.argv = argv, .input = input}, err);
}

static int verify_confinement(pid_t pid, const json_t *config, bool gvisor, struct error *err)
{
    static const char *const kinds[] = {"user", "pid", "mnt", "net", "ipc", "uts"};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct stat ours, theirs;
        if (stat(PATH("/proc/self/ns/%s", kinds[i]), &ours) ||
            stat(PATH("/proc/%d/ns/%s", pid, kinds[i]), &theirs))
            return fail(err, "internal",
                        "its first process ended at once; check that %s is built for this host and that all "
                        "may run it",
                        settings.guest);
        /* The processes under gVisor have ids of its own making. */
        if (ours.st_ino == theirs.st_ino && !(gvisor && !strcmp(kinds[i], "pid")))
            return fail(err, "internal", "the runtime gave the sandbox no %s namespace", kinds[i]);
    }
    return cgroup_verify(pid, json_get(json_get(config, "linux"), "resources"), err);
}

int container_launch(const struct plan *plan, json_t *result, struct error *err)
{
    const struct record *record = plan->record;
    char name[NAME_SIZE];
    unsigned first_id;
    struct devices devices;
    if (enter_namespace(record, err) || mounts_build(plan, &first_id, &devices, err))
        return -1;
    json_auto_t *config = oci_config(plan, name_of(record, name), first_id, container_is_gvisor(record));
    AUTO_FREE char *text = json_print(config);
    /* Runtimes chown their standard input, so it must not be the host's /dev/null. */
    if (file_save(BUNDLE "/input", "", 0644, err) || file_save(BUNDLE "/config.json", text, 0644, err) ||
        run_runtime(record, ARGV("run", "--detach", "--bundle", BUNDLE, "--pid-file", BUNDLE "/pid", name),
                    BUNDLE "/input", err))
        return -1;
    AUTO_FREE char *digits = file_load(BUNDLE "/pid", err);
    pid_t pid = digits ? (pid_t)strtol(digits, NULL, 10) : 0;
    if (!digits || verify_confinement(pid, config, container_is_gvisor(record), err))
        return -1;
    if (!container_is_gvisor(record) && !json_lists(settings.waived, "tproxy") && tproxy_install(pid, err))
        return -1;
    if (!container_is_gvisor(record) && own_boot_id_mount(pid, err)) /* gVisor has a /proc of its own */
        return -1;
    return json_object_update_new(result,
                                  json_pack("{s:i,s:o,s:[i,i]}", "pid", pid, "oom_file", cgroup_oom_file(pid),
                                            "devices", devices.disk, devices.memories));
}

bool container_takes_mounts(void)
{
    return !strstr(basename(settings.runtime), "runsc");
}

int container_add_memories(const struct plan *plan, json_t *result, struct error *err)
{
    AUTO_CLOSE int pidfd = container_watch(plan->record);
    int device = job_isolate_mounts(err) ? -1 : mounts_add_memories(plan, pidfd, err);
    return device < 0 ? -1 : json_object_set_new(result, "device", json_integer(device));
}

int container_watch(const struct record *record)
{
    char name[NAME_SIZE];
    pid_t pid = record->pid;
    AUTO_CLOSE int pidfd = pid > 1 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    /* The number may have passed to another process. */
    return pidfd >= 0 && cgroup_holds(pid, name_of(record, name)) ? TAKE_FD(pidfd) : -1;
}

bool container_hides_processes(const struct record *record)
{
    return container_is_gvisor(record);
}

bool container_has_processes(const struct record *record, const pid_t *except, size_t count)
{
    char text[128] = "";
    /* The guest is the ancestor of them all. */
    AUTO_CLOSE int children =
        open(PATH("/proc/%d/task/%d/children", record->pid, record->pid), O_RDONLY | O_CLOEXEC);
    if (container_hides_processes(record) || read(children, text, sizeof text - 1) < 0)
        return true;
    for (char *rest = text; *rest; rest += *rest == ' ') {
        long pid = strtol(rest, &rest, 10);
        size_t i = 0;
        while (i < count && except[i] != pid)
            i++;
        if (i == count)
            return true;
    }
    return false;
}

bool container_waits_for_host(const struct record *record)
{
    return cgroup_thread_is_runnable(record->pid);
}

static void thaw(const struct record *record)
{
    AUTO_CLOSE int pidfd = container_watch(record);
    AUTO_CLOSE int control = pidfd < 0 ? -1 : cgroup_open_freezer(record->pid);
    if (control >= 0)
        cgroup_set_frozen(control, false);
}

/* Kills a frozen container's other processes before it is thawed. They would otherwise run until the guest
 * has died, and could write to a disk that counts as saved. */
static void kill_frozen(const struct record *record)
{
    struct error ignored;
    AUTO_FREE char *pids = cgroup_is_frozen(record->pid) ? cgroup_processes(record->pid, &ignored) : NULL;
    cgroup_kill_listed(pids, record->pid);
}

void container_kill(const struct record *record)
{
    AUTO_CLOSE int pidfd = container_watch(record);
    if (pidfd < 0)
        return;
    kill_frozen(record);
    syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
    thaw(record); /* on cgroup v1, a frozen process does not die */
}

/* runsc remembers the folder in which it started a container, and a blank's has been renamed since. So this
 * covers all the records' folders, in the job's namespace, and shows that one under both names. */
static int show_as_started(const struct record *record, struct error *err)
{
    const char *names[] = {record->scope_id, record->started_as};
    AUTO_CLOSE int folder = open(RECORD_PATH(record->scope_id, ""), O_PATH | O_CLOEXEC);
    if (folder < 0 || mount("tmpfs", PATH("%s/run", settings.state_dir), "tmpfs", 0, "mode=700"))
        return fail_errno(err, "cover the sandboxes' folders");
    for (size_t i = 0; i < COUNT(names); i++)
        if (mkdir(RECORD_PATH(names[i], ""), 0700) ||
            mount(PATH("/proc/self/fd/%d", folder), RECORD_PATH(names[i], ""), NULL, MS_BIND, NULL))
            return fail_errno(err, "show the sandbox's folder to its runtime");
    return 0;
}

static int delete_container(const struct record *record, struct error *err)
{
    char name[NAME_SIZE];
    /* Quicker than the runtime, which polls. */
    AUTO_CLOSE int pidfd = container_watch(record);
    container_kill(record);
    if (pidfd >= 0)
        poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, EXIT_SECONDS * 1000);
    const char *state = RECORD_PATH(record->scope_id, "runtime");
    if (!rmdir(state) || errno == ENOENT) /* the runtime never got as far as a container */
        return 0;
    bool renamed = container_is_gvisor(record) && strcmp(record->scope_id, record->started_as) != 0;
    if (enter_namespace(record, err) || (renamed && show_as_started(record, err)) ||
        run_runtime(record, ARGV("delete", "--force", name_of(record, name)), NULL, err))
        return -1;
    return renamed && umount2(PATH("%s/run", settings.state_dir), MNT_DETACH)
               ? fail_errno(err, "uncover the sandboxes' folders")
               : 0;
}

/* A launch that was not seen to finish may have lost its worker or its job, and then its runtime is still at
 * work. Or the runtime was killed, and never noted the cgroups and processes that it had made. A runtime
 * keeps the disk mounted while it lives, so nothing new appears once that is unmounted. */
static int clear_launch(const struct record *record, const char *disk, struct error *err)
{
    char name[NAME_SIZE];
    for (double deadline = loop_now() + EXIT_SECONDS; loop_now() < deadline; usleep(LOOK_MICROSECONDS)) {
        bool was_mounted = disk_is_mounted(disk);
        bool runtime_began = !access(RECORD_PATH(record->scope_id, "runtime"), F_OK);
        if ((!runtime_began || cgroup_clear(name_of(record, name))) && !was_mounted)
            return 0;
    }
    return fail(err, "conflict", "its runtime or its processes have not ended");
}

int container_remove(const struct record *record, bool erase, struct error *err)
{
    const char *scope_id = record->scope_id, *disk = DISK_PATH("disks", scope_id);
    bool has_folder = !access(RECORD_PATH(scope_id, ""), F_OK);
    if ((has_folder && !record->pid && clear_launch(record, disk, err)) || delete_container(record, err) ||
        (erase || record_is_blank(scope_id) ? disk_erase : disk_settle)(disk, EXIT_SECONDS, err))
        return -1;
    return has_folder ? process_remove_tree(RECORD_PATH(scope_id, ""), err) : 0;
}
