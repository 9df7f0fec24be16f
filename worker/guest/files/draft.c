#include "worker/guest/files/draft.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX ".paddock-draft-"

void draft_new_name(char name[DRAFT_NAME_SIZE])
{
    char id[ID_SIZE];
    id_random(id);
    snprintf(name, DRAFT_NAME_SIZE, PREFIX "%s", id);
}

bool draft_is_name(const char *name)
{
    if (name[0] == '.' && !strcmp(strrchr(name, '.'), DRAFT_BACKUP_SUFFIX))
        return true;
    return !strncmp(name, PREFIX, strlen(PREFIX)) && id_valid(name + strlen(PREFIX));
}

int draft_open(struct draft *draft, int folder)
{
    *draft =
        (struct draft){.fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), .folder = folder};
    if (draft->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
        draft_new_name(draft->name);
        draft->fd = openat(folder, draft->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    }
    return draft->fd < 0 ? -1 : 0;
}

static int link_nameless(const struct draft *draft, int folder, const char *name)
{
    return linkat(AT_FDCWD, PATH("/proc/self/fd/%d", draft->fd), folder, name, AT_SYMLINK_FOLLOW);
}

int draft_publish(struct draft *draft, int folder, const char *name)
{
    if (!draft->name[0]) {
        if (!link_nameless(draft, folder, name))
            return 0;
        if (errno != EEXIST)
            return -1;
        /* Only rename can replace a file atomically, so the draft first needs a name of its own. */
        draft->folder = folder;
        draft_new_name(draft->name);
        if (link_nameless(draft, folder, draft->name))
            return -1;
    }
    if (renameat(draft->folder, draft->name, folder, name))
        return -1;
    draft->name[0] = '\0';
    return 0;
}

void draft_close(struct draft *draft)
{
    if (draft->fd < 0)
        return;
    if (draft->name[0])
        unlinkat(draft->folder, draft->name, 0);
    close(draft->fd);
    draft->fd = -1;
}
