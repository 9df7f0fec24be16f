#include "worker/guest/user.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAST_ID 65535
#define ACCOUNTS_MAX MIB
#define PACKAGE_MANAGER_CAPABILITIES                                                                         \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_KILL |       \
     1U << CAP_SETGID | 1U << CAP_SETUID)
#define FILE_CAPABILITIES (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER)

static struct user own;
static bool strict;
static uint32_t root_capabilities;
static rlim_t processes;

/* A command may have left anything at this path. */
static FILE *open_accounts(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_size > (off_t)ACCOUNTS_MAX)
        return NULL;
    return must(fdopen(TAKE_FD(fd), "r"));
}

static void load_groups(struct user *user)
{
    FILE *file = open_accounts("/etc/group");
    user->groups[0] = user->gid;
    user->group_count = 1;
    if (!file)
        return;
    for (const struct group *group; (group = fgetgrent(file));)
        for (char **member = group->gr_mem; *member; member++)
            if (!strcmp(*member, user->name) && group->gr_gid <= LAST_ID &&
                user->group_count < COUNT(user->groups))
                user->groups[user->group_count++] = group->gr_gid;
    fclose(file);
}

static void fill(struct user *user, const char *name, uid_t uid, gid_t gid, const char *home)
{
    *user = (struct user){.uid = uid, .gid = gid, .shell = "/bin/sh"};
    snprintf(user->name, sizeof user->name, "%s", name);
    snprintf(user->home, sizeof user->home, "%s", home);
    load_groups(user);
}

int user_open(const json_t *config, struct error *err)
{
    strict = json_flag(config, "strict");
    struct rlimit allowed = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NPROC, &allowed);
    processes = (rlim_t)json_int(config, "pids") < allowed.rlim_max ? (rlim_t)json_int(config, "pids")
                                                                    : allowed.rlim_max;
    root_capabilities = strict ? 0 : PACKAGE_MANAGER_CAPABILITIES;
    fill(&own, json_str(config, "user"), json_int(config, "uid"), json_int(config, "gid"),
         json_str(config, "home"));

    /* The bounding set limits what exec gives, and takes nothing from the guest itself. */
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (!((uint64_t)root_capabilities >> capability & 1) && prctl(PR_CAPBSET_DROP, capability))
            return fail_errno(err, "drop a capability");
    /* prlimit on another process needs all three of its gids to match the caller's. With a saved gid that
     * differs, not even a root command can change the guest's limits. */
    if (setresgid(0, 0, LAST_ID) || prctl(PR_SET_DUMPABLE, 0))
        return fail_errno(err, "shield the guest");
    return 0;
}

/* `uid` is -1 to look for the name. */
static bool look_up(const char *name, long uid, struct user *user)
{
    FILE *file = open_accounts("/etc/passwd");
    if (!file)
        return false;
    const struct passwd *entry;
    while ((entry = fgetpwent(file)) && (uid < 0 ? strcmp(entry->pw_name, name) != 0 : entry->pw_uid != uid))
        continue;
    if (entry)
        fill(user, entry->pw_name, entry->pw_uid, entry->pw_gid, entry->pw_dir ? entry->pw_dir : "/");
    if (entry && entry->pw_shell && *entry->pw_shell)
        snprintf(user->shell, sizeof user->shell, "%s", entry->pw_shell);
    fclose(file);
    return entry;
}

/* -1 if it is a name. */
static long id_of(const char *name)
{
    if (!strcmp(name, "root"))
        return 0;
    return *name && !name[strspn(name, "0123456789")] ? strtol(name, NULL, 10) : -1;
}

bool user_group_id(const char *name, gid_t *gid)
{
    long id = id_of(name);
    FILE *file = id < 0 ? open_accounts("/etc/group") : NULL;
    for (const struct group *group; file && id < 0 && (group = fgetgrent(file));)
        if (!strcmp(group->gr_name, name))
            id = group->gr_gid;
    if (file)
        fclose(file);
    *gid = id;
    return id >= 0 && id <= LAST_ID;
}

const struct user *user_own(void)
{
    return &own;
}

int user_find(const char *name, struct user *user, struct error *err)
{
    if (!name || !strcmp(name, own.name) || id_of(name) == own.uid) {
        *user = own;
        if (!strict)
            load_groups(user); /* root may have changed them */
        return 0;
    }
    if (strict)
        return fail(err, "forbidden", "a strict sandbox acts only as its own user, %s; leave out `user`",
                    own.name);
    return user_look_up(name, user, err);
}

int user_look_up(const char *name, struct user *user, struct error *err)
{
    long uid = id_of(name);
    if (uid <= LAST_ID && look_up(name, uid, user))
        return 0;
    if (uid < 0 || uid > LAST_ID)
        return fail(err, "invalid_request",
                    "the sandbox has no user %s; give a name from its /etc/passwd, or a uid up to %d", name,
                    LAST_ID);
    fill(user, name, uid, uid, uid ? "/" : "/root");
    return 0;
}

/* `real` is the real and the saved uid. */
static int become(const struct user *user, uid_t real, uint32_t kept)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{.effective = kept, .permitted = kept}};

    /* When memory runs out, anything is a better victim than the guest. gVisor may lack this file. */
    AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0 && file_write_all(score, "1000", 4))
        return -1;
    if (setgroups(user->group_count, user->groups) || setresgid(user->gid, user->gid, user->gid) ||
        setresuid(real, user->uid, real) || syscall(SYS_capset, &header, sets))
        return -1;
    /* This comes after the change of user, so that a user who is at the limit can still start one command to
     * kill the others. */
    return setrlimit(RLIMIT_NPROC, &(struct rlimit){processes, processes});
}

int user_become(const struct user *user)
{
    return become(user, user->uid, user->uid ? 0 : root_capabilities);
}

/* With root as the real uid, the capabilities outlast the change, and access() heeds them. */
int user_become_elevated(const struct user *user)
{
    return strict || !user->uid ? user_become(user) : become(user, 0, FILE_CAPABILITIES);
}
