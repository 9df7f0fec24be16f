#include "server/store/store.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/memory.h"
#include "paddock/base/secret.h"
#include "server/store/s3.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define KEY_LENGTH (2 * ID_SIZE - 1)

static bool bucket;
static int folder = -1; /* held open, because the server's user may not be able to walk there */
static _Atomic int64_t free_bytes = -1;

void store_measure(void)
{
    struct statvfs status;
    if (folder >= 0 && !fstatvfs(folder, &status))
        free_bytes = (int64_t)(status.f_bavail * status.f_frsize);
}

int64_t store_free_bytes(void)
{
    return free_bytes;
}

static int open_folder(const char *path, const char *user, struct error *err)
{
    const struct passwd *account = user && access(path, F_OK) ? getpwnam(user) : NULL;
    if (file_make_folder(path, 0700, err))
        return -1;
    folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || (account && fchown(folder, account->pw_uid, account->pw_gid)))
        return fail_errno(err, "open the store %s", path);
    store_measure();
    return 0;
}

int store_open(const struct store_settings *settings, const char *user, struct error *err)
{
    if (!settings->location || !*settings->location)
        return 0;
    bucket = strstr(settings->location, "://");
    return bucket ? s3_open(settings, err) : open_folder(settings->location, user, err);
}

void store_quiesce(void)
{
    s3_quiesce();
}

void store_close(void)
{
    s3_close();
    if (folder >= 0)
        close(TAKE_FD(folder));
}

int store_require(struct error *err)
{
    return bucket || folder >= 0 ? 0
                                 : fail(err, "store_unavailable",
                                        "This server has no store for checkpoints and snapshots. The "
                                        "operator can give it one with --store.");
}

static char *local_url(const char *method, const char *key, long long expires)
{
    char mac[SECRET_HEX_SIZE];
    AUTO_FREE char *claim = xprintf("%s %s %lld", method, key, expires);
    secret_mac("store url", claim, strlen(claim), mac);
    return xprintf(STORE_LOCAL_PATH "%s/%lld/%s", key, expires, mac);
}

char *store_url(const char *method, const char *key, struct error *err)
{
    return bucket ? s3_url(method, key, err) : local_url(method, key, time(NULL) + STORE_URL_SECONDS);
}

char *store_verify_url(const char *method, const char *path)
{
    const char *rest = path + strlen(STORE_LOCAL_PATH);
    if (folder < 0 || strlen(rest) <= KEY_LENGTH)
        return NULL;
    AUTO_FREE char *key = must(strndup(rest, KEY_LENGTH));
    long long expires = strtoll(rest + KEY_LENGTH + 1, NULL, 10);
    AUTO_FREE char *genuine = local_url(method, key, expires);
    return secret_equal(path, genuine) && expires > time(NULL) ? TAKE(key) : NULL;
}

static int folder_failure(const char *verb, const char *key, struct error *err)
{
    char text[128];
    return fail(err, "store_unavailable", "The store could not %s the pack %s: %s. Tell the operator.", verb,
                key, strerror_r(errno, text, sizeof text));
}

int store_read_folder(const char *key, size_t start, size_t size, void *data, struct error *err)
{
    AUTO_CLOSE int fd = openat(folder, key, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        errno = ENODATA;
    return fd < 0 || pread(fd, data, size, (off_t)start) != (ssize_t)size ? folder_failure("read", key, err)
                                                                          : 0;
}

void *store_read(const char *key, size_t start, size_t size, struct error *err)
{
    if (bucket)
        return s3_read(key, start, size, err);
    AUTO_FREE void *data = must(malloc(size));
    return store_read_folder(key, start, size, data, err) ? NULL : TAKE(data);
}

/* A server that is killed here leaves KEY.new behind, which store_remove removes with the pack. */
int store_write(const char *key, const void *data, size_t size, struct error *err)
{
    if (bucket)
        return s3_write(key, data, size, err);
    const char *tenant = PATH("%.*s", ID_SIZE - 1, key), *draft = PATH("%s.new", key);
    if (mkdirat(folder, tenant, 0700) ? errno != EEXIST : fsync(folder))
        return folder_failure("write", key, err);
    AUTO_CLOSE int parent = openat(folder, tenant, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    unlinkat(folder, draft, 0);
    AUTO_CLOSE int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (parent < 0 || fd < 0 || file_write_sparse(fd, data, size, 0) || ftruncate(fd, (off_t)size) ||
        fdatasync(fd) || renameat(folder, draft, folder, key) || fsync(parent))
        return folder_failure("write", key, err);
    store_measure();
    return 0;
}

int store_remove(const char *key, struct error *err)
{
    if (bucket)
        return s3_remove(key, err);
    if ((unlinkat(folder, PATH("%s.new", key), 0) && errno != ENOENT) ||
        (unlinkat(folder, key, 0) && errno != ENOENT))
        return folder_failure("remove", key, err);
    AUTO_CLOSE int parent =
        openat(folder, PATH("%.*s", ID_SIZE - 1, key), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return parent >= 0 && fsync(parent) ? folder_failure("remove", key, err) : 0;
}
