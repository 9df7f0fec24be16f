#include "worker/guest/lineage.h"

#include "paddock/base/id.h"
#include "paddock/base/memory.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HIGHEST_TAG ((rlim_t)1 << 60)
#define REMEMBERED 1024

struct ancestor {
    rlim_t tag;
    char id[ID_SIZE];
};

static struct ancestor recent[REMEMBERED];
static unsigned long issued;

rlim_t lineage_tag_of(pid_t pid)
{
    struct rlimit limit;
    return prlimit(pid, LINEAGE_LIMIT, NULL, &limit) ? 0 : limit.rlim_max;
}

rlim_t lineage_new(const char *id)
{
    struct ancestor *ancestor = &recent[issued % REMEMBERED];
    rlim_t own = lineage_tag_of(0);
    ancestor->tag = (own < HIGHEST_TAG ? own : HIGHEST_TAG) - ++issued;
    snprintf(ancestor->id, sizeof ancestor->id, "%s", id);
    return ancestor->tag;
}

bool lineage_knows(const char *id)
{
    for (size_t i = 0; i < REMEMBERED && i < issued; i++)
        if (recent[i].id[0] == id[0] && !strcmp(recent[i].id, id))
            return true;
    return false;
}

const char *lineage_recent_id(rlim_t tag)
{
    for (size_t i = 0; i < REMEMBERED && i < issued; i++)
        if (recent[i].tag == tag)
            return recent[i].id;
    return NULL;
}

int lineage_kill(rlim_t tag, pid_t session)
{
    int found = 0;
    kill(-session, SIGKILL); /* in one step, which no fork outruns */
    DIR *processes = opendir("/proc");
    if (!processes)
        return 1;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1 && (lineage_tag_of(pid) == tag || getsid(pid) == session)) {
            pid_t group = getpgid(pid);
            kill(group > 1 ? -group : pid, SIGKILL);
            found++;
        }
    }
    closedir(processes);
    return found;
}
