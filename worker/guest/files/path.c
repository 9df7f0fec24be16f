#include "worker/guest/files/path.h"

#include "worker/guest/files/readers.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <unistr.h>

static const struct {
    int number;
    const char *code, *reason;
} failures[] = {
    {ENOENT, "file_not_found", "it does not exist"},
    {EACCES, "permission_denied", "the sandbox's user lacks permission"},
    {EPERM, "permission_denied", "the sandbox's user lacks permission"},
    {EROFS, "permission_denied", "it is on a read-only file system; use /workspace"},
    {EBUSY, "permission_denied", "it is a mount point"},
    {EISDIR, "is_directory", "it is a folder"},
    {ENOTDIR, "not_a_directory", "a file stands where a folder is needed"},
    {ENOTEMPTY, "conflict", "a folder that is not empty is in the way"},
    {EEXIST, "conflict", "something else is in the way"},
    {ELOOP, "invalid_path", "its symbolic links form a loop"},
    {ENAMETOOLONG, "invalid_path", "a name may have 255 bytes, and a path 4095"},
    {EINVAL, "invalid_path", "its file system does not allow that"},
    {ENOTSUP, "invalid_path", "its file system does not allow that"},
    {ENOSPC, "disk_full", "the disk is full; delete files to make room"},
    {EDQUOT, "disk_full", "the disk is full; delete files to make room"},
    {EFBIG, "too_large", "it is larger than its file system allows"},
};

int path_fail(struct error *err, const char *verb, const char *path)
{
    for (size_t i = 0; i < COUNT(failures); i++)
        if (failures[i].number == errno)
            return fail(err, failures[i].code, "Cannot %s %.400s: %s.", verb, path, failures[i].reason);
    return fail_errno(err, "Cannot %s %.400s", verb, path);
}

int path_clean(const char *text, size_t size, char path[PATH_MAX], struct error *err)
{
    size_t used = 0;
    if (memchr(text, '\0', size))
        return fail(err, "invalid_path", "A path cannot hold a NUL byte.");
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *slash = memchr(text + at, '/', size - at);
        length = slash ? (size_t)(slash - text) - at : size - at;
        if (length == 2 && !memcmp(text + at, "..", 2))
            return fail(err, "invalid_path", "The path %.400s has a '..' segment. Write it without one.",
                        text);
        if (!length || (length == 1 && text[at] == '.'))
            continue;
        if (length > NAME_MAX || used + 1 + length >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return path_fail(err, "use", text);
        }
        path[used++] = '/';
        memcpy(path + used, text + at, length);
        used += length;
    }
    path[used] = '\0';
    return 0;
}

int path_from_request(const json_t *request, const char *name, char path[PATH_MAX], struct error *err)
{
    const json_t *encoded = json_get(request, PATH("%s_base64", name));
    size_t size = json_string_length(json_get(request, name));
    AUTO_FREE char *decoded = encoded ? json_unbase64(encoded, &size) : NULL;
    const char *text = encoded ? decoded : json_str(request, name);
    if (!text)
        return fail(err, "invalid_path", "%s_base64 is not base64.", name);
    AUTO_FREE char *expanded = NULL;
    if (text[0] == '~' && (size == 1 || text[1] == '/') && strlen(text) == size && getenv("HOME")) {
        text = expanded = xprintf("%s%s", getenv("HOME"), text + 1);
        size = strlen(text);
    }
    if (text[0] != '/')
        return fail(err, "invalid_path",
                    "The path '%.400s' is not absolute. Start it with a slash, as in /workspace/notes.txt.",
                    text);
    if (path_clean(text, size, path, err))
        return -1;
    if (!path[0])
        memcpy(path, "/", 2);
    return 0;
}

json_t *path_to_json(json_t *object, const char *path)
{
    size_t size = strlen(path);
    json_object_set_new(object, "path", json_from_bytes(path, size));
    if (u8_check((const uint8_t *)path, size))
        json_object_set_new(object, "path_base64", json_base64(path, size));
    return object;
}

int path_require_file(mode_t mode, const char *verb, const char *path, struct error *err)
{
    if (S_ISREG(mode))
        return 0;
    errno = EISDIR;
    if (S_ISDIR(mode))
        return path_fail(err, verb, path);
    return fail(err, "invalid_path",
                "Cannot %s %.400s: it is a FIFO, socket or device, not a regular file. Use a command.", verb,
                path);
}

int path_open_file(const char *path, struct stat *status, struct error *err)
{
    /* Look first: even a non-blocking open of a FIFO would wake its writer. */
    if (stat(path, status))
        return path_fail(err, "read", path);
    if (path_require_file(status->st_mode, "read", path, err))
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0)
        readers_join(fd);
    if (fd < 0 || fstat(fd, status))
        return path_fail(err, "read", path);
    return path_require_file(status->st_mode, "read", path, err) ? -1 : TAKE_FD(fd);
}

int path_open_folder(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    return fd < 0 ? path_fail(err, "open the folder", path) : fd;
}

const char *path_split(const char *path, char folder[PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    size_t size = slash == path ? 1 : slash - path;
    memmove(folder, path, size);
    folder[size] = '\0';
    return slash + 1;
}

int path_sync_parent(const char *path, struct error *err)
{
    char parent[PATH_MAX];
    path_split(path, parent);
    AUTO_CLOSE int fd = path_open_folder(parent, err);
    if (fd < 0)
        return -1;
    return fsync(fd) ? path_fail(err, "sync", parent) : 0;
}

static int make_one(const char *path, struct error *err)
{
    struct stat status;
    if (!mkdir(path, 0755))
        return path_sync_parent(path, err);
    int number = errno;
    if (!stat(path, &status) && S_ISDIR(status.st_mode))
        return 0;
    errno = number == EEXIST ? ENOTDIR : number;
    return path_fail(err, "make the folder", path);
}

int path_make_folder(const char *path, struct error *err)
{
    struct stat status;
    if (!stat(path, &status) && S_ISDIR(status.st_mode))
        return 0;
    char *partial = PATH("%s", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (make_one(partial, err))
            return -1;
        *slash = '/';
    }
    return make_one(path, err);
}
