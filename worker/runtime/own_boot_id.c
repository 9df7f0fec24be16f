/* runc refuses a mount inside /proc from its configuration, so this one is added after the launch. */
#include "worker/runtime/own_boot_id.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/memory.h"
#include "worker/runtime/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mount.h>

#define SOURCE BUNDLE "/boot_id"
#define TARGET "/proc/sys/kernel/random/boot_id"

struct attachment {
    int namespace, tree;
    int error_number;
};

/* Has a thread of its own, so that the job stays out of the tenant's namespace. */
static void *attach(void *arg)
{
    struct attachment *attachment = arg;
    if (unshare(CLONE_FS) || setns(attachment->namespace, CLONE_NEWNS) ||
        move_mount(attachment->tree, "", AT_FDCWD, TARGET, MOVE_MOUNT_F_EMPTY_PATH))
        attachment->error_number = errno;
    return NULL;
}

int own_boot_id_mount(pid_t pid, struct error *err)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC,
                                    .propagation = MS_PRIVATE};
    char id[ID_SIZE];
    id_random(id);
    if (file_save(SOURCE, PATH("%s\n", id), 0444, err))
        return -1;
    AUTO_CLOSE int namespace = open(PATH("/proc/%d/ns/mnt", pid), O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int tree = open_tree(AT_FDCWD, SOURCE, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (namespace < 0 || tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes))
        return fail_errno(err, "prepare the sandbox's boot id");
    struct attachment attachment = {.namespace = namespace, .tree = tree};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, attach, &attachment);
    if (!failure)
        pthread_join(thread, NULL);
    errno = failure ? failure : attachment.error_number;
    return errno ? fail_errno(err, "mount " TARGET) : 0;
}
