#include "paddock/base/file.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOAD_MAX (16 * MIB)

char *file_path(char *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    /* A path that was cut short could name another file. The empty one names none. */
    if (vsnprintf(buffer, PATH_MAX, format, args) >= PATH_MAX)
        buffer[0] = '\0';
    va_end(args);
    return buffer;
}

int file_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const char *)data + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return -1;
        done += wrote < 0 ? 0 : wrote;
    }
    return 0;
}

int file_write_sparse(int fd, const void *data, size_t size, off_t offset)
{
    static const char zeros[4 * KIB];
    const char *bytes = data;
    for (size_t start = 0, end = 0; start < size; start = end += sizeof zeros) {
        while (end < size && (size - end < sizeof zeros || memcmp(bytes + end, zeros, sizeof zeros) != 0))
            end += size - end < sizeof zeros ? size - end : sizeof zeros;
        if (end > start && (lseek(fd, offset + (off_t)start, SEEK_SET) < 0 ||
                            file_write_all(fd, bytes + start, end - start)))
            return -1;
    }
    return 0;
}

ssize_t file_read_all(int fd, void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = read(fd, (char *)data + done, size - done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += got < 0 ? 0 : got;
    }
    return (ssize_t)done;
}

char *file_load(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    AUTO_FREE char *text = NULL;
    size_t used = 0;
    /* Files in /proc do not know their size. */
    for (size_t room = 4 * KIB; room <= LOAD_MAX; room *= 4) {
        text = must(realloc(text, room + 1));
        ssize_t got = fd < 0 ? -1 : file_read_all(fd, text + used, room - used);
        if (got < 0) {
            fail_errno(err, "read %s", path);
            return NULL;
        }
        used += got;
        text[used] = '\0';
        if (used < room)
            return TAKE(text);
    }
    fail(err, "too_large", "%s is larger than 16 MiB", path);
    return NULL;
}

json_t *file_load_json(const char *path, struct error *err)
{
    AUTO_FREE char *text = file_load(path, err);
    json_t *value = text ? json_loads(text, 0, NULL) : NULL;
    if (text && !value)
        fail(err, "invalid_request", "%s is not JSON", path);
    return value;
}

int file_save(const char *path, const char *text, mode_t mode, struct error *err)
{
    char *draft = PATH("%s.XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "write %s", path);
    if (fchmod(fd, mode) || file_write_all(fd, text, strlen(text)) || rename(draft, path)) {
        fail_errno(err, "write %s", path);
        unlink(draft);
        return -1;
    }
    return 0;
}

int file_save_json(const char *path, const json_t *value, struct error *err)
{
    AUTO_FREE char *text = json_print(value);
    return file_save(path, text, 0600, err);
}

int file_sync(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || fsync(fd) ? fail_errno(err, "sync %s", path) : 0;
}

int file_make_folder(const char *path, mode_t mode, struct error *err)
{
    if (!mkdir(path, mode) || errno == EEXIST)
        return 0;
    AUTO_FREE char *parents = xstrdup(path);
    for (char *slash = parents; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        mkdir(parents, 0755); /* a failure shows below */
        *slash = '/';
    }
    return mkdir(path, mode) && errno != EEXIST ? fail_errno(err, "make the folder %s", path) : 0;
}

int file_close_others(void)
{
    return close_range(STDERR_FILENO + 1, INT_MAX, 0); /* gVisor takes no higher bound */
}
