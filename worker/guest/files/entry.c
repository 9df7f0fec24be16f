#include "worker/guest/files/entry.h"

#include "worker/guest/files/metadata.h"
#include "worker/guest/files/path.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define ACCOUNTS_SIZE (256 * KIB)

/* The image's /etc/passwd or /etc/group. The C library's look-ups would load the image's own libraries. */
struct accounts {
    const char *path;
    char *text;
    json_t *names; /* by id, once looked up */
};

static struct accounts users = {.path = "/etc/passwd"}, groups = {.path = "/etc/group"};

static void load(struct accounts *accounts)
{
    struct stat status;
    struct error ignored; /* an image need not name its users */
    AUTO_CLOSE int fd = path_open_file(accounts->path, &status, &ignored);
    accounts->names = json_object();
    size_t size = fd < 0 ? 0 : MIN((size_t)status.st_size, ACCOUNTS_SIZE);
    accounts->text = xcalloc(size + 1);
    if (size && read(fd, accounts->text, size) < 0)
        accounts->text[0] = '\0';
}

static void forget(struct accounts *accounts)
{
    free(TAKE(accounts->text));
    json_decref(TAKE(accounts->names));
}

void entry_forget_accounts(void)
{
    forget(&users);
    forget(&groups);
}

/* Both files have lines that start NAME:PASSWORD:ID: */
static json_t *find_name(const char *text, const char *id)
{
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        const char *end = strchrnul(line, '\n');
        const char *first = memchr(line, ':', end - line);
        const char *second = first ? memchr(first + 1, ':', end - first - 1) : NULL;
        if (second && first - line <= NAME_MAX && !strncmp(second + 1, id, strlen(id)) &&
            second[1 + strlen(id)] == ':')
            return json_from_bytes(line, first - line);
        line = end;
    }
    return json_string(id);
}

static json_t *account_name(struct accounts *accounts, unsigned number)
{
    char id[16];
    snprintf(id, sizeof id, "%u", number);
    if (!accounts->text)
        load(accounts);
    if (!json_get(accounts->names, id))
        json_object_set_new(accounts->names, id, find_name(accounts->text, id));
    return json_get(accounts->names, id);
}

static json_t *time_to_json(struct timespec when)
{
    /* RFC 3339 has four digits for the year. */
    const time_t last = 253402300799;
    time_t seconds = when.tv_sec < 0 ? 0 : when.tv_sec;
    seconds = seconds > last ? last : seconds;
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    return json_sprintf("%s.%06ldZ", text, when.tv_nsec / 1000);
}

const char *entry_kind(mode_t mode)
{
    if (S_ISREG(mode))
        return "regular";
    if (S_ISDIR(mode))
        return "directory";
    return S_ISLNK(mode) ? "symlink" : "special";
}

json_t *entry_describe(int folder, const char *name, const char *path)
{
    struct stat status;
    char target[PATH_MAX];
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW))
        return NULL;
    json_t *entry = json_pack(
        "{s:s,s:I,s:i,s:o,s:O,s:O}", "kind", entry_kind(status.st_mode), "size", (json_int_t)status.st_size,
        "mode", (int)(status.st_mode & 07777), "modified_at", time_to_json(status.st_mtim), "owner",
        account_name(&users, status.st_uid), "group", account_name(&groups, status.st_gid));
    ssize_t size = S_ISLNK(status.st_mode) ? readlinkat(folder, name, target, sizeof target) : -1;
    if (size >= 0) {
        json_object_set_new(entry, "symlink_target", json_from_bytes(target, size));
        if (!fstatat(folder, name, &status, 0))
            json_object_set_new(entry, "target_kind", json_string(entry_kind(status.st_mode)));
        if (realpath(path, target))
            json_object_set_new(entry, "resolved_target", json_from_bytes(target, strlen(target)));
    }
    json_object_set_new(entry, "metadata", metadata_read(path));
    return path_to_json(entry, path);
}

json_t *entry_of(const char *path, struct error *err)
{
    json_t *entry = entry_describe(AT_FDCWD, path, path);
    if (!entry)
        path_fail(err, "find", path);
    return entry;
}
