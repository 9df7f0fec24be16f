/* Who commands and helpers run as, and with what privileges. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct user {
    uid_t uid;
    gid_t gid, groups[64];
    size_t group_count;
    char name[256], home[1024], shell[256];
};

/* Takes the sandbox's user and profile from the guest's configuration, and limits what any child can gain. */
MUST_CHECK int user_open(const json_t *config, struct error *err);
const struct user *user_own(void);
/* `name` is a name or a uid, or NULL for the sandbox's own user. */
MUST_CHECK int user_find(const char *name, struct user *user, struct error *err);
/* These two only read the sandbox's accounts, so they need no user_open. Any id up to 65535 is found. */
MUST_CHECK int user_look_up(const char *name, struct user *user, struct error *err);
bool user_group_id(const char *name, gid_t *gid);
/* Drops the guest's privileges for good; -1 with errno if it cannot. Safe after vfork. */
MUST_CHECK int user_become(const struct user *user);
/* The same, but the process can still read and write any file, as root can. The files that it makes belong to
 * the user. It must start no program. In a strict sandbox this is just user_become. */
MUST_CHECK int user_become_elevated(const struct user *user);
