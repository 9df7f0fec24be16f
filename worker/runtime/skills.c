#include "worker/runtime/skills.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "paddock/skill/skill_tar.h"
#include "worker/base/job.h"
#include "worker/runtime/cgroup.h"
#include "worker/runtime/skill_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define TURN_SECONDS 1
#define MOUNTS_MAX 256 /* in one turn; each takes a descriptor */

struct mounting {
    const struct record *record;
    json_t *sources; /* by the skill's name */
};

/* The process's /skills, if that is this folder of the host's; or -1. */
static int open_view_of(pid_t pid, const struct stat *folder)
{
    struct stat status;
    AUTO_CLOSE int view =
        open(PATH("/proc/%d/root/skills", pid), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return view >= 0 && !fstat(view, &status) && status.st_dev == folder->st_dev &&
                   status.st_ino == folder->st_ino
               ? TAKE_FD(view)
               : -1;
}

/* Opens /skills as the sandbox has it mounted, and gives a process of that namespace. It is the guest, except
 * under gVisor, where another process of the cgroup opens files on the sandbox's behalf. */
static int open_view(const struct record *record, pid_t *pid, struct error *err)
{
    struct stat folder;
    if (stat(RECORD_PATH(record->scope_id, "skills"), &folder))
        return fail_errno(err, "find the sandbox's skills");
    int view = open_view_of(*pid = record->pid, &folder);
    AUTO_FREE char *pids = view < 0 ? cgroup_processes(record->pid, err) : NULL;
    for (char *rest = pids; view < 0 && rest && (*pid = (pid_t)strtol(rest, &rest, 10));)
        view = open_view_of(*pid, &folder);
    return view < 0 ? fail(err, "worker_unavailable",
                           "The sandbox ended while it was given its skills. Try again.")
                    : view;
}

/* This ends in the sandbox's namespace, where every path is the tenant's. So it has a process of its own,
 * which opens all that it needs beforehand. */
static int run_mounts(void *arg, json_t *result, struct error *err)
{
    const struct mounting *mounting = arg;
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                                    .propagation = MS_PRIVATE};
    int trees[MOUNTS_MAX] = {0}, *tree = trees;
    const char *name;
    json_t *source;
    pid_t pid = 0;
    AUTO_CLOSE int view = open_view(mounting->record, &pid, err);
    if (view < 0)
        return -1;
    json_object_foreach (mounting->sources, name, source) {
        /* The last name may be one from the tenant's tar. */
        *tree = open_tree(AT_FDCWD, json_string_value(source),
                          OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
        if (*tree < 0 || mount_setattr(*tree++, "", AT_EMPTY_PATH, &attributes, sizeof attributes) ||
            mkdir(RECORD_PATH(mounting->record->scope_id, PATH("skills/%s", name)), 0755))
            return fail_errno(err, "prepare the skill %s", name);
    }
    AUTO_CLOSE int namespace = open(PATH("/proc/%d/ns/mnt", pid), O_RDONLY | O_CLOEXEC);
    if (namespace < 0 || setns(namespace, CLONE_NEWNS))
        return fail_errno(err, "enter the sandbox's mount namespace");
    tree = trees;
    json_object_foreach (mounting->sources, name, source)
        if (move_mount(*tree++, "", view, name, MOVE_MOUNT_F_EMPTY_PATH))
            return fail_errno(err, "mount the skill %s", name);
    return 0;
}

/* Holds the skill's copy, and notes it in `sources`. A skill that can never unpack is left out. The server
 * finds that out too, and tells the tenant. */
static int prepare(const struct skills_change *change, const struct skill *skill, json_t *sources,
                   struct error *err)
{
    const char *scope_id = change->record->scope_id;
    struct skill_request request = {.tenant_id = change->tenant_id,
                                    .scope_id = scope_id,
                                    .digest = skill->digest,
                                    .hold = RECORD_PATH(scope_id, PATH("held/%s", skill->name))};
    char files[PATH_MAX];
    if (!skill_cache_hold(&request, files, err))
        return json_object_set_new(
            sources, skill->name,
            json_string_nocheck(*skill->folder ? PATH("%s/%s", files, skill->folder) : files));
    if (!skill_tar_is_at_fault(err))
        return fail(
            err, err->code, "The skill %s could not be put in /skills: %s%s", skill->name, err->detail,
            strcmp(err->code, "disk_full") ? "" : " To work meanwhile, leave it out of the scope's skills.");
    log_fields("error", json_pack("{s:s}", "scope_id", scope_id), "the skill %s is left out: %s", skill->name,
               err->detail);
    return 0;
}

static bool stays(const struct skills_change *change, const char *name)
{
    const struct skill *has = skill_list_find(change->shown, name),
                       *needs = skill_list_find(change->wanted, name);
    return has && needs && !strcmp(has->digest, needs->digest) && !strcmp(has->folder, needs->folder);
}

/* Moves what does not stay from a folder of the sandbox's to spare/. A mount goes with its mount point, and
 * the kernel unmounts it when that is removed. */
static int set_aside(const struct skills_change *change, const char *part, struct error *err)
{
    const char *folder = RECORD_PATH(change->record->scope_id, part);
    const char *spare = RECORD_PATH(change->record->scope_id, PATH("spare/%s", part));
    DIR *names = opendir(folder);
    int result = 0;
    if (!names)
        return fail_errno(err, "list the skills");
    for (const struct dirent *entry; !result && (entry = readdir(names));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || stays(change, name))
            continue;
        if (file_make_folder(spare, 0700, err))
            result = -1;
        else if (rename(PATH("%s/%s", folder, name), PATH("%s/%s", spare, name)))
            result = fail_errno(err, "hide the skill %s", name);
    }
    closedir(names);
    return result;
}

static int empty_spare(const char *scope_id, struct error *err)
{
    const char *spare = RECORD_PATH(scope_id, "spare");
    return access(spare, F_OK) ? 0 : process_remove_tree(spare, err);
}

static int hide_others(const struct skills_change *change, struct error *err)
{
    const char *scope_id = change->record->scope_id;
    if (empty_spare(scope_id, err) || set_aside(change, "skills", err) ||
        file_make_folder(RECORD_PATH(scope_id, "held"), 0700, err) || set_aside(change, "held", err))
        return -1;
    return empty_spare(scope_id, err);
}

json_t *skills_update(const struct skills_change *change, struct error *err)
{
    json_auto_t *shown = json_array(), *sources = json_object();
    /* First what must go, so that a later failure leaves too little and never too much. */
    if (hide_others(change, err))
        return NULL;
    double deadline = loop_now() + TURN_SECONDS;
    bool turn_is_over = false;
    for (size_t i = 0; i < change->wanted->count; i++) {
        const struct skill *skill = &change->wanted->items[i];
        if (!stays(change, skill->name)) {
            if (turn_is_over)
                continue;
            if (prepare(change, skill, sources, err))
                return NULL;
            turn_is_over = json_object_size(sources) == MOUNTS_MAX || loop_now() > deadline;
        }
        json_array_append(shown, json_array_get(change->wanted->source, i));
    }
    json_auto_t *mounted = json_object_size(sources)
                               ? job_wait(run_mounts, &(struct mounting){change->record, sources}, err)
                               : json_object();
    return mounted ? TAKE(shown) : NULL;
}
