#include "worker/trees/view.h"

#include "paddock/base/process.h"
#include "worker/base/job.h"
#include "worker/disks/disk.h"
#include "worker/images/image_workspace.h"
#include "worker/trees/base.h"
#include "worker/trees/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHOWN VIEW_JAIL WORKSPACE
#define CURRENT VIEW_DISK WORKSPACE
#define DRAFT VIEW_DISK "/" VIEW_DRAFT_NAME
#define OVERLAY_WORK VIEW_DISK "/" VIEW_OVERLAY_WORK_NAME
#define LOWER VIEW "/base"
#define HARMLESS (MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOATIME)
#define COPY_SECONDS 600

int view_prepare(struct view *view, struct tree_job *job, const struct tree_order *order,
                 const struct view_guard *guard, struct error *err)
{
    *view = (struct view){.guard = guard, .job = job, .order = order, .workspace = -1};
    return order->base ? base_fetch(job, order->base, view->base, err) : 0;
}

static int make_workspace(const struct view *view, const char *path, struct error *err)
{
    if (mkdir(path, 0755) ? errno != EEXIST : chown(path, view->job->uid, view->job->gid))
        return fail_errno(err, "make the workspace");
    return 0;
}

/* A scope that has not run yet has the workspace that its first command would find. */
static int make_first_workspace(const struct view *view, struct error *err)
{
    if (*view->base)
        return make_workspace(view, CURRENT, err);
    const struct image *image = image_find(view->order->image, err);
    return image ? image_workspace_make(image, CURRENT, err) : -1;
}

static int open_shown(struct view *view, struct error *err)
{
    view->workspace = open(SHOWN, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return view->workspace < 0 ? fail_errno(err, "open the workspace") : 0;
}

/* A fork's changes are a lower layer here, since the sandbox may have them as its upper. */
static int show_current(struct view *view, struct error *err)
{
    if (*view->base ? mount("overlay", SHOWN, "overlay", HARMLESS | MS_RDONLY,
                            "lowerdir=" CURRENT ":" LOWER "," BASE_OVERLAY_OPTIONS)
                    : mount(CURRENT, SHOWN, NULL, MS_BIND, NULL) ||
                          mount(NULL, SHOWN, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | HARMLESS, NULL))
        return fail_errno(err, "mount the workspace");
    return open_shown(view, err);
}

static void hide(struct view *view)
{
    if (view->workspace >= 0)
        close(TAKE_FD(view->workspace));
    umount2(SHOWN, MNT_DETACH);
}

static int remove_draft(struct error *err)
{
    return access(DRAFT, F_OK) ? 0 : process_remove_tree(DRAFT, err);
}

int view_mount_disk(const char *path, json_int_t size_mb, bool shared, struct error *err)
{
    if (job_isolate_mounts(err) || file_make_folder(VIEW, 0700, err))
        return -1;
    if (mount("tmpfs", VIEW, "tmpfs", HARMLESS, "mode=700,size=64k"))
        return fail_errno(err, "mount " VIEW);
    return disk_mount(path, size_mb, shared, VIEW_DISK, err);
}

int view_sync(struct error *err)
{
    AUTO_CLOSE int disk = open(VIEW_DISK, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (disk >= 0 && !syncfs(disk))
        return 0;
    return fail(err, errno == ENOSPC ? "disk_full" : "worker_unavailable",
                "The scope's disk could not be written out: %s. Try again.", strerror(errno));
}

int view_mount(struct view *view, struct error *err)
{
    const struct tree_order *order = view->order;
    bool alone = tree_order_rewrites(order);
    /* The guard goes first: a process that it starts must not share the namespace that holds the disk. */
    if (view->guard->hold(view->guard->arg, err))
        return -1;
    int device = view_mount_disk(DISK_PATH("disks", order->scope_id), order->disk_mb, !alone, err);
    if (device < 0)
        return -1;
    if (mkdir(VIEW_JAIL, 0555) || mkdir(SHOWN, 0555) || mkdir(VIEW_EMPTY, 0555) || mkdir(LOWER, 0700) ||
        (*view->base && mount(PATH("%s/" BASE_LAYERS WORKSPACE, view->base), LOWER, NULL, MS_BIND, NULL)))
        return fail_errno(err, "mount " VIEW);
    if (alone)
        view->guard->on_rewriting(device);
    if (make_first_workspace(view, err) || (alone && remove_draft(err)))
        return -1;
    return show_current(view, err);
}

int view_draft(struct view *view, bool blank, struct error *err)
{
    /* cp runs in the disk's top folder, so that the longest path still fits in PATH_MAX. It copies
     * overlayfs's attributes too. */
    struct process copy = {.argv = ARGV("cp", "-alT", &WORKSPACE[1], VIEW_DRAFT_NAME),
                           .seconds = COPY_SECONDS};
    hide(view);
    if (chdir(VIEW_DISK))
        return fail_errno(err, "enter the disk");
    if (blank ? make_workspace(view, DRAFT, err) : process_run(&copy, err))
        return strstr(err->detail, strerror(ENOSPC))
                   ? fail(err, "disk_full",
                          "The scope's disk has no room for the new tree. Remove some files.")
                   : -1;
    if (*view->base ? (mkdir(OVERLAY_WORK, 0700) && errno != EEXIST) ||
                          mount("overlay", SHOWN, "overlay", HARMLESS,
                                "lowerdir=" LOWER ",upperdir=" DRAFT ",workdir=" OVERLAY_WORK
                                "," BASE_OVERLAY_OPTIONS)
                    : mount(DRAFT, SHOWN, NULL, MS_BIND, NULL))
        return fail_errno(err, "mount the new tree");
    return open_shown(view, err);
}

int view_commit(struct view *view, struct error *err)
{
    hide(view);
    AUTO_CLOSE int disk = open(VIEW_DISK, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (disk < 0 || syncfs(disk) || renameat2(AT_FDCWD, DRAFT, AT_FDCWD, CURRENT, RENAME_EXCHANGE) ||
        fsync(disk))
        return fail_errno(err, "put the new tree in place");
    return 0;
}

int view_settle(struct view *view, struct error *err)
{
    hide(view);
    return remove_draft(err) ? -1 : show_current(view, err);
}

void view_release(struct view *view)
{
    hide(view);
    umount2(VIEW, MNT_DETACH);
    view->guard->release(view->guard->arg);
}

void view_close(struct view *view)
{
    if (view->job && view->workspace >= 0)
        close(TAKE_FD(view->workspace));
}
