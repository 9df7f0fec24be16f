#include "worker/sandbox/fetch.h"

#include "paddock/base/json.h"
#include "paddock/base/process.h"
#include "worker/base/job.h"
#include "worker/disks/loan.h"
#include "worker/disks/stamp.h"
#include "worker/trees/checkpoint.h"

#include <fcntl.h>
#include <unistd.h>

#define UNMOUNT_SECONDS 30
#define FETCH_SECONDS (6 * 3600)
#define BLANK_BYTES ((off_t)(2 * MIB))
#define MOUNT_POINT "/run/paddock/fetched"

static void ask_for_room(int device)
{
    job_progress(json_pack("{s:i}", "device", device));
}

/* The scope's base is a later snapshot, which the checkpoint's workspace would hide. */
static int remove_workspace(const struct checkpoint_disk *disk, struct error *err)
{
    if (job_isolate_mounts(err) || disk_mount(disk->path, disk->size_mb, true, MOUNT_POINT, err) < 0 ||
        process_remove_tree(MOUNT_POINT "/workspace", err))
        return -1;
    AUTO_CLOSE int top = open(MOUNT_POINT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return top < 0 || syncfs(top) ? fail_errno(err, "write the disk out") : 0;
}

/* Until the last step the database takes the file for out of date, so a fetch can be cut short anywhere. */
int fetch_disk(const struct copy *copy, struct error *err)
{
    AUTO_TREE_JOB struct tree_job job = {.tenant_id = copy->tenant_id, .scope_id = copy->id};
    struct checkpoint_disk disk = {.path = COPY_PATH(copy)};
    const char *tree = NULL;
    json_int_t revision;
    int without_workspace = 0;
    alarm(FETCH_SECONDS);
    if (json_parse(copy->fetch, "the order to fetch a disk", err, "{s:I,s:I,s?s,s?b}", "revision", &revision,
                   "size_mb", &disk.size_mb, "tree", &tree, "without_workspace", &without_workspace) ||
        disk_erase(disk.path, UNMOUNT_SECONDS, err) || loan_check(copy->tenant_id, BLANK_BYTES, err))
        return -1;
    if (tree ? checkpoint_lay_out(&job, tree, &disk, ask_for_room, err)
             : disk_make(disk.path, disk.size_mb, err))
        return -1;
    if ((without_workspace && remove_workspace(&disk, err)) || stamp_save(disk.path, revision, err))
        return -1;
    json_auto_t *answer =
        tree_job_ask(&job, "fetched", json_pack("{s:I}", "revision", revision), NULL, 0, err);
    return answer ? 0 : -1;
}
