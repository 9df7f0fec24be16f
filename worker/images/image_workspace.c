#include "worker/images/image_workspace.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOCK 4096
#define COPY_SECONDS 600

json_int_t image_workspace_size(const char *rootfs)
{
    json_int_t bytes = 0;
    /* A link in place of the folder is not followed, so it has no entries. */
    FTS *walk = fts_open((char *[]){PATH("%s/workspace", rootfs), NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_level > 0 && entry->fts_info != FTS_DP && entry->fts_info != FTS_NS)
            bytes += entry->fts_statp->st_blocks * S_BLKSIZE + BLOCK;
    if (walk)
        fts_close(walk);
    return bytes;
}

static int copy(const struct image *image, const char *draft, struct error *err)
{
    /* No extended attributes: an overlay would take some of them for its own marks. */
    const char *const *cp =
        ARGV("cp", "-RPT", "--preserve=mode,timestamps,links", PATH("%s/workspace", image->rootfs), draft);
    const char *const *chown =
        ARGV("chown", "-hRP", PATH("+%d:+%d", image->user.uid, image->user.gid), draft);
    if (process_run(&(struct process){.argv = cp, .seconds = COPY_SECONDS}, err) ||
        process_run(&(struct process){.argv = chown, .seconds = COPY_SECONDS}, err))
        return strstr(err->detail, strerror(ENOSPC))
                   ? fail(err, "disk_full",
                          "there is no room for the image's /workspace, of about %lld MiB; give the scope a "
                          "larger disk_mb, or its worker more room",
                          image->workspace_bytes / (json_int_t)MIB + 1)
                   : -1;
    AUTO_CLOSE int folder = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 || syncfs(folder) ? fail_errno(err, "store the image's /workspace") : 0;
}

int image_workspace_make(const struct image *image, const char *path, struct error *err)
{
    const char *draft = PATH("%s-new", path);
    struct error ignored;
    if (!access(path, F_OK))
        return 0;
    if (!access(draft, F_OK) && process_remove_tree(draft, err))
        return -1;
    if (image->workspace_bytes ? copy(image, draft, err) : file_make_folder(draft, 0755, err)) {
        (void)!process_remove_tree(draft, &ignored); /* it may have filled the disk */
        return -1;
    }
    return chown(draft, image->user.uid, image->user.gid) || chmod(draft, 0755) || rename(draft, path)
               ? fail_errno(err, "make the workspace")
               : 0;
}
