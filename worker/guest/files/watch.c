/* Sends the changes in a folder, as inotify reports them, until the peer leaves. */
#include "worker/guest/files/draft.h"
#include "worker/guest/files/entry.h"
#include "worker/guest/files/operations.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/walk.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FOLDERS_MAX 16384
#define CHANGES (IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_DELETE | IN_MOVED_FROM | IN_ATTRIB)

struct watch {
    int inotify, root;
    bool recursive, with_entries, begun, ended;
    json_t *folders; /* paths, as bytes, by watch descriptor */
};

static const char *key_of(int descriptor, char key[16])
{
    snprintf(key, 16, "%d", descriptor);
    return key;
}

static void send_event(const struct watch *watch, const char *type, const char *path)
{
    bool left = !strcmp(type, "remove") || !strcmp(type, "rename");
    json_t *entry = watch->with_entries && !left ? entry_describe(AT_FDCWD, path, path) : NULL;
    wire_send("item", path_to_json(json_pack("{s:s,s:o*}", "type", type, "entry", entry), path));
}

/* Returns the watch descriptor, or 0 for a folder that is gone or closed to the user. */
static int add_folder(struct watch *watch, const char *path, uint32_t flags, struct error *err)
{
    int descriptor = inotify_add_watch(watch->inotify, path, CHANGES | IN_ONLYDIR | IN_EXCL_UNLINK | flags);
    if (json_object_size(watch->folders) >= FOLDERS_MAX || (descriptor < 0 && errno == ENOSPC))
        return fail(err, "too_large",
                    "There are too many folders to watch (at most %d). Watch a smaller tree.", FOLDERS_MAX);
    if (descriptor < 0)
        return watch->root ? 0 : path_fail(err, "watch", path);
    json_object_set_new(watch->folders, key_of(descriptor, (char[16]){0}),
                        json_string_nocheck(strcmp(path, "/") ? path : ""));
    return descriptor;
}

static enum walk_step add_node(void *arg, const struct walk_node *node, struct error *err)
{
    struct watch *watch = arg;
    /* What a new folder held before it was watched would otherwise go unreported. */
    if (watch->begun && !draft_is_name(node->name))
        send_event(watch, "create", node->path);
    return S_ISDIR(node->type) && add_folder(watch, node->path, IN_DONT_FOLLOW, err) < 0 ? WALK_FAIL
                                                                                         : WALK_ON;
}

static int add_below(struct watch *watch, const char *path, struct error *err)
{
    struct walk walk = {.visit = add_node, .arg = watch};
    return walk_tree(&walk, path, err) && !strcmp(err->code, "too_large") ? -1 : 0;
}

static void forget_tree(struct watch *watch, const char *path)
{
    const char *key;
    json_t *folder;
    void *spare;
    size_t size = strlen(path);
    json_object_foreach_safe (watch->folders, spare, key, folder) {
        const char *other = json_string_value(folder);
        if (!strncmp(other, path, size) && (!other[size] || other[size] == '/')) {
            inotify_rm_watch(watch->inotify, (int)strtol(key, NULL, 10));
            json_object_del(watch->folders, key);
        }
    }
}

static const char *type_of(uint32_t mask)
{
    if (mask & (IN_CREATE | IN_MOVED_TO))
        return "create";
    if (mask & IN_MODIFY)
        return "write";
    if (mask & IN_DELETE)
        return "remove";
    return mask & IN_MOVED_FROM ? "rename" : "chmod";
}

/* The kernel calls a file with no name #INODE. */
static bool is_draft(const struct inotify_event *event, const char *path)
{
    return draft_is_name(event->name) ||
           (event->name[0] == '#' && event->mask & (IN_ATTRIB | IN_MODIFY) && access(path, F_OK));
}

static int handle(struct watch *watch, const struct inotify_event *event, struct error *err)
{
    char key[16];
    const char *folder = json_text(watch->folders, key_of(event->wd, key));
    if (event->mask & IN_Q_OVERFLOW)
        return fail(
            err, "too_large",
            "Changes came faster than they were read, and some were lost. List the folder and watch again.");
    watch->ended |= event->wd == watch->root && event->mask & (IN_IGNORED | IN_MOVE_SELF);
    if (event->mask & IN_IGNORED)
        json_object_del(watch->folders, key);
    if (!folder || !event->len || !(event->mask & CHANGES))
        return 0;
    const char *path = PATH("%s/%s", folder, event->name);
    if (!*path || is_draft(event, path))
        return 0;
    send_event(watch, type_of(event->mask), path);
    if (!watch->recursive || !(event->mask & IN_ISDIR))
        return 0;
    if (event->mask & IN_MOVED_FROM)
        forget_tree(watch, path);
    int added = event->mask & (IN_CREATE | IN_MOVED_TO) ? add_folder(watch, path, IN_DONT_FOLLOW, err) : 0;
    return added > 0 ? add_below(watch, path, err) : added;
}

/* Sends the changes that the kernel has now, and none that come meanwhile. */
static int send_pending(struct watch *watch, struct error *err)
{
    _Alignas(struct inotify_event) char events[16 * KIB];
    int pending;
    if (ioctl(watch->inotify, FIONREAD, &pending))
        return fail_errno(err, "count changes");
    for (ssize_t size; pending > 0; pending -= (int)size) {
        size = read(watch->inotify, events, sizeof events);
        if (size < 0)
            return fail_errno(err, "read changes");
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            if (handle(watch, event, err))
                return -1;
            at += sizeof *event + event->len;
        }
    }
    return 0;
}

static int follow(struct watch *watch, struct error *err)
{
    struct pollfd waits[] = {{.fd = watch->inotify, .events = POLLIN}, {.fd = wire_fd(), .events = POLLIN}};
    while (!watch->ended && !wire_stopped()) {
        char byte;
        if (TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1)) < 0 ||
            (waits[1].revents && wire_receive(&byte, 1, err) < 1))
            break;
        if (send_pending(watch, err))
            return -1;
        if (waits[1].revents)
            wire_send("item", json_pack("{s:s,s:s}", "type", "mark", "path", ""));
        wire_flush();
    }
    return 0;
}

json_t *watch_folder(const json_t *request, const char *path, struct error *err)
{
    AUTO_CLOSE int inotify = inotify_init1(IN_CLOEXEC);
    json_auto_t *folders = json_object();
    struct watch watch = {.inotify = inotify,
                          .recursive = json_flag(request, "recursive"),
                          .with_entries = json_flag(request, "entries"),
                          .folders = folders};
    if (inotify < 0) {
        fail(err, "quota_exceeded", "The sandbox cannot have another watch: %s. Close one.", strerror(errno));
        return NULL;
    }
    watch.root = add_folder(&watch, path, IN_MOVE_SELF, err);
    if (watch.root < 0 || (watch.recursive && add_below(&watch, path, err)))
        return NULL;
    watch.begun = true;
    wire_begin();
    return follow(&watch, err) ? NULL : json_object();
}
