#include "worker/runtime/oci.h"

#include "paddock/base/embedded.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/protocol/guest.h"
#include "worker/base/settings.h"
#include "worker/runtime/cgroup.h"
#include "worker/runtime/meter.h"
#include "worker/runtime/mounts.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define CPU_PERIOD 100000
#define KERNEL_PIDS_MAX 4194304
#define STRICT_TMP_KB 65536
/* If the kernel must kill, a sandbox goes before the host's own programs. Commands have a higher score yet.
 */
#define GUEST_OOM_SCORE 200
#define SPARE_MB 32
/* gVisor's kernel runs inside the cgroup, with many host threads for each of its processes. */
#define GVISOR_PIDS_FACTOR 32
#define GVISOR_SPARE_PIDS 512
#define GVISOR_SPARE_MB 128

/* Commands get far fewer: see guest/user.c. SYS_PTRACE shows the guest which process owns a socket. The
 * guest drops the last two before any command starts: see guest/loopback.c. */
#define GUEST_CAPABILITIES                                                                                   \
    "CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_KILL CAP_SETGID CAP_SETUID CAP_SETPCAP "           \
    "CAP_SYS_RESOURCE CAP_SYS_PTRACE CAP_NET_ADMIN CAP_NET_RAW"
/* These tell of the host, or of other scopes' disks. */
#define MASKED                                                                                               \
    "/proc/acpi /proc/asound /proc/cmdline /proc/diskstats /proc/fs /proc/interrupts /proc/kcore "           \
    "/proc/key-users /proc/keys /proc/latency_stats /proc/partitions /proc/sched_debug /proc/scsi "          \
    "/proc/timer_list /sys/devices/virtual /sys/firmware /sys/fs/ext4 /sys/kernel/slab"
#define READ_ONLY "/proc/bus /proc/irq /proc/sys /proc/sysrq-trigger"

static json_t *words(const char *text)
{
    json_t *list = json_array();
    for (size_t length; (length = strcspn(text, " ")); text += length + (text[length] == ' '))
        json_array_append_new(list, json_stringn(text, length));
    return list;
}

static bool is_enforced(const char *item)
{
    return !json_lists(settings.waived, item);
}

static void add_mount(json_t *mounts, const char *target, const char *type, const char *source,
                      const char *options)
{
    json_array_append_new(mounts, json_pack("{s:s,s:s,s:s,s:o}", "destination", target, "type", type,
                                            "source", source, "options", words(options)));
}

static void add_tmpfs(json_t *mounts, const char *target, json_int_t size_kb)
{
    add_mount(mounts, target, "tmpfs", "tmpfs", PATH("nosuid nodev noexec mode=1777 size=%lldk", size_kb));
}

static json_t *mounts_of(const struct plan *plan, bool gvisor)
{
    json_int_t memory_kb = plan->limits.memory_mb * 1024;
    /* No kill frees files in memory, so together they must leave a quarter of it for later commands. */
    json_int_t tmp_kb = plan->strict ? MIN(memory_kb / 2, STRICT_TMP_KB) : 0;
    json_int_t shm_kb = MIN(memory_kb / 2, memory_kb * 3 / 4 - tmp_kb);
    json_t *mounts = json_array();
    add_mount(mounts, "/proc", "proc", "proc", "nosuid nodev noexec");
    add_mount(mounts, "/dev", "tmpfs", "tmpfs", "nosuid noexec mode=755 size=64k");
    add_mount(mounts, "/dev/pts", "devpts", "devpts",
              "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5 max=256");
    add_tmpfs(mounts, "/dev/shm", shm_kb);
    add_mount(mounts, "/sys", "sysfs", "sysfs", "nosuid nodev noexec ro");
    /* glibc counts processors here, for Python's os.cpu_count among others. gVisor has a /sys of its own. */
    if (!gvisor)
        add_mount(mounts, "/sys/devices/system/cpu/online", "bind", BUNDLE_PROCESSORS,
                  "bind ro nosuid nodev");
    /* Language runtimes size their heaps and thread pools from it. */
    add_mount(mounts, CGROUP_MOUNT, "cgroup", "cgroup", "nosuid nodev noexec ro");
    add_mount(mounts, "/workspace", "bind", BUNDLE_DISK "/workspace", "bind nosuid nodev");
    if (plan->strict)
        add_tmpfs(mounts, "/tmp", tmp_kb);
    else
        add_mount(mounts, "/tmp", "bind", BUNDLE_DISK "/tmp", "bind nosuid nodev");
    if (plan->memories.id)
        add_mount(mounts, "/memories", "bind", BUNDLE_MEMORIES "/files", "bind nosuid nodev");
    add_mount(mounts, "/skills", "bind", BUNDLE_SKILLS, "bind ro nosuid nodev");
    add_mount(mounts, GUEST_FOLDER, "bind", BUNDLE_OWN, "bind ro nosuid nodev");
    add_mount(mounts, GUEST_PROGRAM, "bind", BUNDLE_GUEST, "bind ro nosuid nodev");
    add_mount(mounts, GUEST_FOLDER "/socket", "bind", BUNDLE_SOCKET, "bind ro nosuid nodev");
    add_mount(mounts, GUEST_TRUST_FOLDER, "tmpfs", "tmpfs", "nosuid nodev noexec mode=755 size=12m");
    return mounts;
}

static json_t *resources_of(const struct limits *limits, bool gvisor)
{
    json_int_t bytes = (limits->memory_mb + (gvisor ? GVISOR_SPARE_MB : SPARE_MB)) * (json_int_t)MIB;
    json_int_t pids = limits->pids;
    pids = gvisor ? pids * GVISOR_PIDS_FACTOR + GVISOR_SPARE_PIDS : pids + METER_SPARE_PIDS;
    json_int_t quota = (json_int_t)(limits->cpus * CPU_PERIOD);
    json_t *resources = json_pack("{s:[{s:b,s:s}]}", "devices", "allow", false, "access", "rwm");
    if (is_enforced("memory"))
        json_object_set_new(
            resources, "memory",
            json_pack("{s:I,s:o*}", "limit", bytes, "swap",
                      is_enforced("swap") && cgroup_counts_swap() ? json_integer(bytes) : NULL));
    if (is_enforced("cpu"))
        json_object_set_new(
            resources, "cpu",
            json_pack("{s:I,s:i}", "quota", quota < 1000 ? 1000 : quota, "period", CPU_PERIOD));
    if (is_enforced("pids"))
        json_object_set_new(resources, "pids",
                            json_pack("{s:I}", "limit", pids < KERNEL_PIDS_MAX ? pids : KERNEL_PIDS_MAX));
    return resources;
}

static json_t *process_of(const struct plan *plan, bool gvisor)
{
    const struct image_user *user = &plan->image->user;
    json_auto_t *capabilities = words(GUEST_CAPABILITIES);
    json_auto_t *guest = json_pack("{s:s,s:b,s:I,s:i,s:i,s:s,s:s}", "token", plan->record->token, "strict",
                                   plan->strict, "pids", plan->limits.pids + METER_USER_SPARE_PIDS, "uid",
                                   user->uid, "gid", user->gid, "user", user->name, "home", user->home);
    if (is_enforced("tproxy"))
        json_object_set_new(guest, "capture", json_string(gvisor ? "redirect" : "tproxy"));
    AUTO_FREE char *text = json_print(guest);
    return json_pack("{s:[s],s:s,s:[s,s+],s:{s:i,s:i},s:i,s:b,s:{s:O,s:O,s:O}}", "args", GUEST_PROGRAM, "cwd",
                     "/", "env", "HOME=/", GUEST_VARIABLE "=", text, "user", "uid", 0, "gid", 0,
                     "oomScoreAdj", GUEST_OOM_SCORE, "noNewPrivileges", true, "capabilities", "bounding",
                     capabilities, "effective", capabilities, "permitted", capabilities);
}

static json_t *linux_of(const struct plan *plan, const char *name, unsigned first_id, bool gvisor)
{
    static const char *const kinds[] = {"user", "pid", "mount", "network", "ipc", "uts", "cgroup"};
    json_auto_t *map = json_pack("[{s:i,s:I,s:i}]", "containerID", 0, "hostID", (json_int_t)first_id, "size",
                                 MOUNTS_ID_COUNT);
    json_t *namespaces = json_array();
    for (size_t i = 0; i < COUNT(kinds); i++)
        json_array_append_new(namespaces, json_pack("{s:s}", "type", kinds[i]));
    if (!gvisor)
        json_object_set_new(json_array_get(namespaces, 0), "path", json_string(BUNDLE_USERS));
    /* runc puts a relative path under the worker's cgroup (v1) or beside it (v2); crun, at the top. */
    const char *cgroup = settings.cgroup ? PATH("%s/%s", settings.cgroup, name) : name;
    json_t *section =
        json_pack("{s:o,s:O,s:O,s:s,s:o,s:o,s:o,s:{s:s}}", "namespaces", namespaces, "uidMappings", map,
                  "gidMappings", map, "cgroupsPath", cgroup, "resources", resources_of(&plan->limits, gvisor),
                  "maskedPaths", words(MASKED), "readonlyPaths", words(READ_ONLY), "sysctl",
                  "net.ipv4.ip_unprivileged_port_start", "0");
    /* gVisor answers system calls itself, and confines its own. */
    if (is_enforced("seccomp") && !gvisor)
        json_object_set_new(section, "seccomp",
                            must(json_loads(embedded_find("worker/runtime/seccomp.json")->data, 0, NULL)));
    return section;
}

json_t *oci_config(const struct plan *plan, const char *name, unsigned first_id, bool gvisor)
{
    return json_pack("{s:s,s:s,s:{s:s},s:o,s:o,s:o}", "ociVersion", "1.0.2", "hostname", GUEST_HOSTNAME,
                     "root", "path", BUNDLE_ROOT, "process", process_of(plan, gvisor), "mounts",
                     mounts_of(plan, gvisor), "linux", linux_of(plan, name, first_id, gvisor));
}
