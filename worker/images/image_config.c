/* Works out an image's environment, user and home from its configuration and its /etc/passwd. */
#include "worker/images/image_fetch.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "worker/images/image_workspace.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct account {
    long uid, gid; /* -1 while unknown */
    char name[256], home[PATH_MAX];
};

/* Links resolve inside the image, and nothing is really opened: the path may be a device. */
static int locate(int root, const char *path, struct stat *status)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    return fd < 0 || fstat(fd, status) ? -1 : TAKE_FD(fd);
}

static FILE *open_table(int root, const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = locate(root, path, &status);
    if (fd < 0 || !S_ISREG(status.st_mode) || (size_t)status.st_size > 16 * MIB)
        return NULL;
    return fopen(PATH("/proc/self/fd/%d", fd), "re");
}

static long as_number(const char *text)
{
    return *text && !text[strspn(text, "0123456789")] ? strtol(text, NULL, 10) : -1;
}

static struct account find_user(int root, const char *user)
{
    struct account account = {.uid = as_number(user)};
    snprintf(account.name, sizeof account.name, "%s", user);
    FILE *table = open_table(root, "/etc/passwd");
    for (const struct passwd *entry; table && (entry = fgetpwent(table));) {
        if (account.uid >= 0 ? entry->pw_uid != account.uid : strcmp(entry->pw_name, user) != 0)
            continue;
        account.uid = entry->pw_uid;
        account.gid = entry->pw_gid;
        snprintf(account.name, sizeof account.name, "%s", entry->pw_name);
        snprintf(account.home, sizeof account.home, "%s", entry->pw_dir ? entry->pw_dir : "");
        break;
    }
    if (table)
        fclose(table);
    if (account.uid < 0 && !strcmp(user, "root"))
        account.uid = 0;
    return account;
}

static long find_group(int root, const char *group)
{
    long gid = strcmp(group, "root") ? as_number(group) : 0;
    FILE *table = open_table(root, "/etc/group");
    for (const struct group *entry; gid < 0 && table && (entry = fgetgrent(table));)
        if (!strcmp(entry->gr_name, group))
            gid = entry->gr_gid;
    if (table)
        fclose(table);
    return gid;
}

/* System accounts have homes such as /nonexistent and /usr/sbin, where they can keep nothing. */
static bool home_usable(int root, const char *home, const struct account *account)
{
    struct stat status, top;
    AUTO_CLOSE int fd = home[0] == '/' ? locate(root, home, &status) : -1;
    if (fd < 0 || !S_ISDIR(status.st_mode) || fstat(root, &top) || status.st_ino == top.st_ino)
        return false;
    return account->uid == 0 || status.st_uid == account->uid ||
           (status.st_gid == account->gid && status.st_mode & S_IWGRP);
}

static json_t *environment(const json_t *list)
{
    json_t *env = json_object();
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        const char *equals = item ? strchr(item, '=') : NULL;
        if (equals && equals != item)
            json_object_setn_new(env, item, equals - item, json_string(equals + 1));
    }
    return env;
}

static int find_account(int root, const char *spec, struct account *account, struct error *err)
{
    AUTO_FREE char *user = xstrdup(spec);
    char *group = user;
    strsep(&group, ":");
    *account = find_user(root, *user ? user : "0");
    if (group && *group)
        account->gid = find_group(root, group);
    if (account->uid < 0 || account->gid < 0)
        return fail(
            err, "invalid_request",
            "the image's User is \"%s\", which its /etc/%s does not list; rebuild it with a User that exists",
            spec, account->uid < 0 ? "passwd" : "group");
    if (account->uid > IMAGE_ID_MAX || account->gid > IMAGE_ID_MAX)
        return fail(
            err, "invalid_request",
            "the image's User \"%s\" has an id above %d, which a sandbox lacks; rebuild it with a lower one",
            spec, IMAGE_ID_MAX);
    return 0;
}

json_t *image_config(const json_t *settings, const char *rootfs, struct error *err)
{
    AUTO_CLOSE int root = open(rootfs, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct account account;
    if (root < 0) {
        fail_errno(err, "open %s", rootfs);
        return NULL;
    }
    if (find_account(root, json_str(settings, "User"), &account, err))
        return NULL;
    json_t *env = environment(json_get(settings, "Env"));
    const char *home = json_text(env, "HOME") ? json_str(env, "HOME") : account.home;
    if (!home_usable(root, home, &account))
        home = "/workspace";
    return json_pack("{s:o,s:i,s:i,s:o,s:o,s:I,s:o}", "env", env, "uid", (int)account.uid, "gid",
                     (int)account.gid, "user", json_from_bytes(account.name, strlen(account.name)), "home",
                     json_from_bytes(home, strlen(home)), "workspace_bytes", image_workspace_size(rootfs),
                     "warnings", image_warnings(settings, rootfs));
}
