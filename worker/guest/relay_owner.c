/* Follows a connection through /proc, from its ports to its socket to a process that holds it. */
#include "worker/guest/relay_owner.h"

#include "paddock/base/memory.h"
#include "worker/guest/command.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Lines and links that one search may read, since a command decides how many there are. */
#define MAX_STEPS 20000

struct search {
    int client_port, server_port;
    int steps;
    char link[40]; /* what /proc/PID/fd shows for the socket */
};

/* The next process that belongs to a command, or 0. */
static pid_t next_process(DIR *processes, char command_id[ID_SIZE])
{
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        const char *id = pid > 1 ? command_of_process(pid) : NULL;
        if (id) {
            snprintf(command_id, ID_SIZE, "%s", id);
            return pid;
        }
    }
    return 0;
}

static bool find_only_command(DIR *processes, char command_id[ID_SIZE])
{
    char other[ID_SIZE];
    if (!next_process(processes, command_id))
        return false;
    while (next_process(processes, other))
        if (strcmp(other, command_id) != 0)
            return false;
    return true;
}

static long port_of(const char *endpoint)
{
    const char *colon = strchr(endpoint, ':');
    return colon ? strtol(colon + 1, NULL, 16) : -1;
}

static bool find_socket(struct search *search, const char *table)
{
    FILE *file = fopen(table, "re");
    if (!file)
        return false;
    char line[256], local[48], remote[48], inode[24];
    while (!*search->link && search->steps++ < MAX_STEPS && fgets(line, sizeof line, file))
        if (sscanf(line, "%*s %47s %47s %*s %*s %*s %*s %*s %*s %23s", local, remote, inode) == 3 &&
            port_of(local) == search->client_port && port_of(remote) == search->server_port &&
            strcmp(inode, "0") != 0)
            snprintf(search->link, sizeof search->link, "socket:[%s]", inode);
    fclose(file);
    return *search->link;
}

static bool holds_socket(struct search *search, pid_t pid)
{
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(folder);
    if (!descriptors)
        return false;
    bool found = false;
    for (const struct dirent *entry;
         !found && search->steps++ < MAX_STEPS && (entry = readdir(descriptors));) {
        char link[sizeof search->link] = {0};
        found = readlinkat(dirfd(descriptors), entry->d_name, link, sizeof link - 1) > 0 &&
                strcmp(link, search->link) == 0;
    }
    closedir(descriptors);
    return found;
}

static bool find_holder(DIR *processes, struct search *search, char command_id[ID_SIZE])
{
    if (!find_socket(search, "/proc/net/tcp") && !find_socket(search, "/proc/net/tcp6"))
        return false;
    rewinddir(processes);
    for (pid_t pid; search->steps < MAX_STEPS && (pid = next_process(processes, command_id));)
        if (holds_socket(search, pid))
            return true;
    return false;
}

enum relay_owner relay_owner_find(int client_port, int server_port, char command_id[ID_SIZE])
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return OWNER_UNKNOWN;
    struct search search = {.client_port = client_port, .server_port = server_port};
    enum relay_owner found = find_only_command(processes, command_id)      ? OWNER_OF_ALL
                             : find_holder(processes, &search, command_id) ? OWNER_OF_SOCKET
                                                                           : OWNER_UNKNOWN;
    closedir(processes);
    return found;
}
