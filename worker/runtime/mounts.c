#include "worker/runtime/mounts.h"

#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "paddock/protocol/guest.h"
#include "worker/base/job.h"
#include "worker/disks/disk.h"
#include "worker/images/image_workspace.h"
#include "worker/runtime/own_layer.h"
#include "worker/runtime/processors.h"
#include "worker/runtime/record.h"
#include "worker/runtime/rootfs.h"
#include "worker/trees/base.h"
#include "worker/trees/view.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* No two sandboxes on a host have the same loop device, so its number picks a range of ids that no other
 * has. */
#define FIRST_ID 0x70000000U
#define RANGES 4094
#define RAW_DISK BUNDLE "/private/disk"
#define RAW_MEMORIES BUNDLE "/private/memories"
#define LOWER BUNDLE "/private/image"
#define OWN_LAYER BUNDLE "/private/own"
#define BENEATH OWN_LAYER ":" LOWER /* a root's lower layers, but for a template's */
#define UPPER BUNDLE "/private/upper"
#define BASE BUNDLE "/private/base"
#define TEMPLATE BUNDLE "/private/template"

/* It must not outlive its job, since it keeps the job's mounts. */
static int hold_namespace(void *job)
{
    if (!syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL) && getppid() == *(const pid_t *)job)
        pause();
    return 0;
}

static int write_map(pid_t pid, const char *name, const char *map)
{
    AUTO_CLOSE int fd = open(PATH("/proc/%d/%s", pid, name), O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : file_write_all(fd, map, strlen(map));
}

/* The kernel counts a namespace's inotify watches, pending signals and the like as its maker's. Made by root,
 * one sandbox's could use up every other's, and the host's. */
static pid_t clone_as(uid_t maker)
{
    static char stack[64 * KIB] __attribute__((aligned(16)));
    static pid_t job;
    int bits = prctl(PR_GET_SECUREBITS);
    job = getpid();
    if (prctl(PR_SET_SECUREBITS, bits | SECBIT_NO_SETUID_FIXUP) || seteuid(maker))
        return -1;
    /* The child only waits to be killed, so it needs no copy of the worker's memory. */
    pid_t pid = clone(hold_namespace, stack + sizeof stack, CLONE_NEWUSER | CLONE_VM | SIGCHLD, &job);
    if (seteuid(0) || prctl(PR_SET_SECUREBITS, bits))
        abort();
    job_tie();
    return pid;
}

/* A user namespace, which also serves as a mount's id map. */
static int make_map(unsigned first_id, bool with_host_root, struct error *err)
{
    const char *map = PATH("0 %u %d\n%s", first_id, MOUNTS_ID_COUNT, with_host_root ? "65536 0 1\n" : "");
    pid_t pid = clone_as(first_id);
    if (pid < 0)
        return fail_errno(err, "make a user namespace");
    int fd = write_map(pid, "uid_map", map) || write_map(pid, "gid_map", map)
                 ? -1
                 : open(PATH("/proc/%d/ns/user", pid), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fail_errno(err, "map ids in a user namespace");
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return fd;
}

/* `map` is -1 to keep the ids as they are. */
static int bind_to(const char *source, const char *target, int map, bool writable, struct error *err)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                                (writable ? 0 : MOUNT_ATTR_RDONLY) |
                                                (map < 0 ? 0 : MOUNT_ATTR_IDMAP),
                                    .userns_fd = map < 0 ? 0 : map};
    AUTO_CLOSE int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (access(target, F_OK) && file_make_folder(target, 0755, err))
        return -1;
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) ||
        move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH))
        return fail_errno(err, "mount %s%s", target, map < 0 ? "" : " idmapped");
    return 0;
}

static int make_owned(const char *path, mode_t mode, uid_t uid, gid_t gid, struct error *err)
{
    if (mkdir(path, mode) ? errno != EEXIST : chown(path, uid, gid) || chmod(path, mode))
        return fail_errno(err, "make %s", path);
    return 0;
}

/* The disk's changes to the root fit only the image that they were made on, so those for other images go. */
static int remove_other_roots(const char *kept, struct error *err)
{
    DIR *roots = opendir(RAW_DISK "/roots");
    int result = 0;
    if (!roots)
        return fail_errno(err, "list the disk's roots");
    for (const struct dirent *entry; !result && (entry = readdir(roots));)
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, kept) != 0)
            result = process_remove_tree(PATH(RAW_DISK "/roots/%s", entry->d_name), err);
    closedir(roots);
    return result;
}

/* If the scope's new image has another user, gives that user the last one's files in the workspace. The last
 * one's ids are kept as the text of a link, which the sandbox cannot see. */
static int hand_over_workspace(uid_t uid, gid_t gid, struct error *err)
{
    char before[64] = "";
    const char *owner = PATH("+%u:+%u", uid, gid);
    if (readlink(RAW_DISK "/owner", before, sizeof before - 1) > 0 && !strcmp(before, owner))
        return 0;
    const char *const *chown_all =
        ARGV("chown", "-hRP", "--from", PATH("%.*s", (int)strcspn(before, ":"), before), owner,
             RAW_DISK "/workspace");
    if (*before && process_run(&(struct process){.argv = chown_all, .seconds = 600}, err))
        return -1;
    unlink(RAW_DISK "/owner");
    return symlink(owner, RAW_DISK "/owner") ? fail_errno(err, "note the workspace's owner") : 0;
}

/* No sandbox sees the top of its disk, so the names there are the worker's own. */
static int lay_out_disk(const struct plan *plan, const char *root, struct error *err)
{
    uid_t uid = plan->image->user.uid, gid = plan->image->user.gid;
    if (file_make_folder(RAW_DISK "/roots", 0700, err) || remove_other_roots(root, err) ||
        file_make_folder(PATH(RAW_DISK "/roots/%s/upper", root), 0755, err) ||
        make_owned(RAW_DISK "/tmp", 01777, 0, 0, err) ||
        (plan->base ? make_owned(RAW_DISK "/workspace", 0755, uid, gid, err)
                    : image_workspace_make(plan->image, RAW_DISK "/workspace", err)) ||
        (!access(RAW_DISK "/" VIEW_DRAFT_NAME, F_OK) &&
         process_remove_tree(RAW_DISK "/" VIEW_DRAFT_NAME, err)))
        return -1;
    return hand_over_workspace(uid, gid, err);
}

/* `lower` lists the layers, topmost first. The other two are paths on the disk. */
static int mount_overlay(const char *target, const char *lower, const char *upper, const char *work,
                         const char *options, struct error *err)
{
    struct statvfs status;
    if (file_make_folder(PATH(RAW_DISK "/%s", work), 0700, err))
        return -1;
    if (mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV,
              PATH("lowerdir=%s,upperdir=" UPPER "/%s,workdir=" UPPER "/%s,%s", lower, upper, work, options)))
        return fail_errno(err, "mount an overlay of idmapped layers");
    if (statvfs(target, &status) || status.f_flag & ST_RDONLY)
        return fail(err, "disk_full", "an overlay is read-only; the scope's disk may be full or damaged");
    return 0;
}

static int mount_base(const struct plan *plan, const char *tree, const char *target, int map,
                      struct error *err)
{
    const struct image_user *user = &plan->image->user;
    AUTO_TREE_JOB struct tree_job job = {.tenant_id = plan->record->tenant_id,
                                         .scope_id = plan->record->scope_id,
                                         .uid = user->uid,
                                         .gid = user->gid};
    char base[PATH_MAX];
    return base_fetch(&job, tree, base, err)
               ? -1
               : bind_to(PATH("%s/" BASE_LAYERS, base), target, map, false, err);
}

/* Mounts the root's overlay. If a snapshot or template has files for /workspace or /tmp, the disk holds only
 * the changes to them, so those folders become overlays too. */
static int mount_layers(const struct plan *plan, const char *root, unsigned first_id, int map, int upper_map,
                        struct error *err)
{
    const char *upper = PATH("roots/%s/upper", root), *prepared = PATH(TEMPLATE "/%s", upper);
    if (bind_to(plan->image->rootfs, LOWER, map, false, err) ||
        own_layer_make(OWN_LAYER, LOWER, first_id, !plan->strict, err) ||
        bind_to(RAW_DISK, UPPER, upper_map, true, err) || file_make_folder(BUNDLE_ROOT, 0755, err) ||
        (plan->base && mount_base(plan, plan->base, BASE, map, err)) ||
        (plan->template && mount_base(plan, plan->template, TEMPLATE, map, err)) ||
        mount_overlay(BUNDLE_ROOT, access(prepared, F_OK) ? BENEATH : PATH("%s:" BENEATH, prepared), upper,
                      PATH("roots/%s/work", root), "index=off,metacopy=off,redirect_dir=on", err))
        return -1;
    if (plan->base && mount_overlay(BUNDLE_DISK "/workspace", BASE "/workspace", "workspace",
                                    VIEW_OVERLAY_WORK_NAME, BASE_OVERLAY_OPTIONS, err))
        return -1;
    return access(TEMPLATE "/tmp", F_OK) ? 0
                                         : mount_overlay(BUNDLE_DISK "/tmp", TEMPLATE "/tmp", "tmp",
                                                         "tmp-work", BASE_OVERLAY_OPTIONS, err);
}

/* Gives the number of its device, or -1. */
static int mount_memories(const struct memories *memories, uid_t uid, gid_t gid, int map, struct error *err)
{
    int device = disk_mount(DISK_PATH("memories", memories->id), memories->size_mb, true, RAW_MEMORIES, err);
    /* Open to all, because the subject's scopes may have images with different users. */
    if (device < 0 || make_owned(RAW_MEMORIES "/files", 0777, uid, gid, err))
        return -1;
    return bind_to(RAW_MEMORIES, BUNDLE_MEMORIES, map, true, err) ? -1 : device;
}

static int mount_own_files(const char *scope_id, unsigned first_id, struct error *err)
{
    if (chown(RECORD_PATH(scope_id, "socket"), first_id, first_id))
        return fail_errno(err, "give the sandbox its socket");
    if (file_make_folder(BUNDLE_OWN "/socket", 0755, err) ||
        file_make_folder(BUNDLE_OWN "/trust", 0755, err) || file_save(BUNDLE_OWN "/guest", "", 0644, err) ||
        file_save(BUNDLE_GUEST, "", 0644, err) || bind_to(settings.guest, BUNDLE_GUEST, -1, false, err) ||
        bind_to(RECORD_PATH(scope_id, "socket"), BUNDLE_SOCKET, -1, false, err))
        return -1;
    return bind_to(RECORD_PATH(scope_id, "skills"), BUNDLE_SKILLS, -1, false, err);
}

static int list_processors(double cpus, struct error *err)
{
    int last = processors_count(cpus) - 1;
    return file_save(BUNDLE_PROCESSORS, last ? PATH("0-%d\n", last) : "0\n", 0644, err);
}

static int make_bundle(struct error *err)
{
    if (file_make_folder(BUNDLE, 0755, err))
        return -1;
    if (mount("tmpfs", BUNDLE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=4m"))
        return fail_errno(err, "mount " BUNDLE);
    return file_make_folder(BUNDLE "/private", 0700, err);
}

static int keep_namespace(int namespace, struct error *err)
{
    if (file_save(BUNDLE_USERS, "", 0600, err))
        return -1;
    return mount(PATH("/proc/self/fd/%d", namespace), BUNDLE_USERS, NULL, MS_BIND, NULL)
               ? fail_errno(err, "mount " BUNDLE_USERS)
               : 0;
}

int mounts_build(const struct plan *plan, unsigned *first_id, struct devices *devices, struct error *err)
{
    const char *scope_id = plan->record->scope_id, *digest = plan->record->image;
    const char *root = strchr(digest, ':') ? strchr(digest, ':') + 1 : digest;
    uid_t uid = plan->image->user.uid, gid = plan->image->user.gid;
    int device = make_bundle(err)
                     ? -1
                     : disk_mount(DISK_PATH("disks", scope_id), plan->limits.disk_mb, false, RAW_DISK, err);
    if (device < 0 || lay_out_disk(plan, root, err))
        return -1;
    if (device >= RANGES)
        return fail(err, "no_capacity", "this host has more than %d loop devices in use", RANGES);
    *devices = (struct devices){.disk = device, .memories = -1};
    *first_id = FIRST_ID + (unsigned)device * MOUNTS_ID_COUNT;

    AUTO_CLOSE int map = make_map(*first_id, false, err);
    /* An overlay keeps its own files as the host's root, and is silently read-only if it cannot. */
    AUTO_CLOSE int upper_map = map < 0 ? -1 : make_map(*first_id, true, err);
    if (upper_map < 0 || keep_namespace(map, err) || bind_to(RAW_DISK, BUNDLE_DISK, map, true, err) ||
        list_processors(plan->limits.cpus, err) || mount_layers(plan, root, *first_id, map, upper_map, err) ||
        mount_own_files(scope_id, *first_id, err) ||
        (plan->memories.id && (devices->memories = mount_memories(&plan->memories, uid, gid, map, err)) < 0))
        return -1;
    return rootfs_prepare(BUNDLE_ROOT, plan, *first_id, err);
}

int mounts_add_memories(const struct plan *plan, int pidfd, struct error *err)
{
    const struct image_user *user = &plan->image->user;
    struct mount_attr private = {.propagation = MS_PRIVATE};
    AUTO_CLOSE int map = open(PATH("/proc/%d/ns/user", plan->record->pid), O_RDONLY | O_CLOEXEC);
    if (pidfd < 0 || map < 0)
        return fail(err, "internal", "its first process is gone");
    int device = make_bundle(err) ? -1 : mount_memories(&plan->memories, user->uid, user->gid, map, err);
    if (device < 0)
        return -1;
    AUTO_CLOSE int tree = open_tree(AT_FDCWD, BUNDLE_MEMORIES "/files", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &private, sizeof private) ||
        setns(pidfd, CLONE_NEWNS) || move_mount(tree, "", AT_FDCWD, "/memories", MOVE_MOUNT_F_EMPTY_PATH))
        return fail_errno(err, "mount /memories");
    return device;
}
