#include "worker/trees/beneath.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RACE_TRIES 100

static int open_with(int folder, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK),
                           .mode = flags & O_CREAT ? 0600 : 0,
                           .resolve = resolve | RESOLVE_BENEATH | RESOLVE_NO_XDEV};
    return (int)syscall(SYS_openat2, folder, *path ? path : ".", &how, sizeof how);
}

int beneath_open(int folder, const char *path, int flags)
{
    AUTO_CLOSE int reached = -1;
    /* The kernel takes only so much of a path at a time. */
    while (strnlen(path, PATH_MAX) == PATH_MAX) {
        const char *slash = memrchr(path, '/', PATH_MAX - 1);
        AUTO_FREE char *part = must(strndup(path, slash ? (size_t)(slash - path) : PATH_MAX));
        if ((folder = open_with(folder, part, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS)) < 0)
            return -1;
        memory_close_local(&reached);
        reached = folder;
        path += strlen(part) + 1;
    }
    return open_with(folder, path, flags, RESOLVE_NO_SYMLINKS);
}

int beneath_parent(int folder, const char *path)
{
    AUTO_FREE char *parent = must(strndup(path, basename(path) - path));
    return beneath_open(folder, parent, O_PATH | O_DIRECTORY);
}

bool beneath_resolves(int folder, const char *path)
{
    /* The kernel gives up on a ".." if anything on the host was renamed or mounted meanwhile. */
    for (int tries = 0; tries < RACE_TRIES; tries++) {
        AUTO_CLOSE int fd = open_with(folder, path, O_PATH, RESOLVE_NO_MAGICLINKS);
        if (fd >= 0 || errno != EAGAIN)
            return fd >= 0;
    }
    return false;
}

int beneath_root(const struct tree_job *job, int workspace, const char *root, bool make, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(root + strnlen(root, strlen(WORKSPACE)));
    AUTO_CLOSE int folder = beneath_open(workspace, "", O_RDONLY | O_DIRECTORY);
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest); name && folder >= 0; name = strtok_r(NULL, "/", &rest)) {
        AUTO_CLOSE int parent = TAKE_FD(folder);
        if (make &&
            (mkdirat(parent, name, 0755) ? errno != EEXIST
                                         : fchownat(parent, name, job->uid, job->gid, AT_SYMLINK_NOFOLLOW)))
            break;
        folder = beneath_open(parent, name, O_RDONLY | O_DIRECTORY);
    }
    if (folder >= 0)
        return TAKE_FD(folder);
    if (errno == ENOENT || errno == ENAMETOOLONG)
        return fail(err, "file_not_found", "The scope has no folder %s.", root);
    if (errno == ENOTDIR || errno == ELOOP)
        return fail(err, "not_a_directory",
                    "%s is a file or a link, or lies behind one. It must be a folder.", root);
    return fail_errno(err, "open %s", root);
}
