#include "worker/runtime/rootfs.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/protocol/guest.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOCALHOST "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
#define OWN_HOST "127.0.0.1\t" GUEST_HOSTNAME "\n"
#define HOSTS_MAX MIB
#define DRAFT ".paddock-draft"
#define ACCOUNTS_MAX MIB
#define ACCOUNT_LINE_MAX (32 * KIB)

struct owner {
    uid_t uid;
    gid_t gid;
};

static int open_beneath(int folder, const char *name, int flags)
{
    struct open_how how = {.flags = flags | O_CLOEXEC,
                           .mode = flags & O_CREAT ? 0644 : 0,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    return (int)syscall(SYS_openat2, folder, name, &how, sizeof how);
}

/* The kind of file, or 0 if there is none. */
static mode_t kind_of(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) ? 0 : status.st_mode & S_IFMT;
}

static int move_aside(int folder, const char *name)
{
    char suffix[ID_SIZE];
    id_random(suffix);
    return renameat(folder, name, folder, PATH("%s.moved-%.8s", name, suffix));
}

/* Opens a folder, which is made if it is missing. With `insist`, it takes the place of anything else. */
static int enter(int parent, const char *name, struct owner owner, bool insist)
{
    mode_t kind = kind_of(parent, name);
    if (kind && kind != S_IFDIR && (!insist || move_aside(parent, name)))
        return -1;
    if (kind != S_IFDIR &&
        (mkdirat(parent, name, 0755) || fchownat(parent, name, owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW)))
        return -1;
    return open_beneath(parent, name, O_PATH | O_DIRECTORY);
}

/* The runtime reads these, would wait for ever on a FIFO, and gives up on a very long line. */
static bool is_readable_table(int etc, const char *name)
{
    AUTO_CLOSE int fd = kind_of(etc, name) == S_IFREG ? open_beneath(etc, name, O_RDONLY | O_NONBLOCK) : -1;
    AUTO_FREE char *text = must(malloc(ACCOUNTS_MAX));
    ssize_t size = fd < 0 ? -1 : file_read_all(fd, text, ACCOUNTS_MAX);
    size_t line = 0;
    for (ssize_t i = 0; i < size && line < ACCOUNT_LINE_MAX; i++)
        line = text[i] == '\n' ? 0 : line + 1;
    return size >= 0 && size < (ssize_t)ACCOUNTS_MAX && line < ACCOUNT_LINE_MAX;
}

/* The text of a plain file that is not too large, or NULL. */
static char *read_text(int etc, const char *name)
{
    AUTO_CLOSE int fd = kind_of(etc, name) == S_IFREG ? open_beneath(etc, name, O_RDONLY | O_NONBLOCK) : -1;
    AUTO_FREE char *text = must(malloc(HOSTS_MAX));
    ssize_t size = fd < 0 ? -1 : file_read_all(fd, text, HOSTS_MAX);
    if (size < 0 || size == (ssize_t)HOSTS_MAX)
        return NULL;
    text[size] = '\0';
    return TAKE(text);
}

/* On a full disk the sandbox starts with the file as it was. */
static void offer_file(int etc, const char *name, const char *text, struct owner root)
{
    unlinkat(etc, DRAFT, 0);
    AUTO_CLOSE int fd = open_beneath(etc, DRAFT, O_WRONLY | O_CREAT | O_EXCL);
    if (fd >= 0 && (fchown(fd, root.uid, root.gid) || fchmod(fd, 0644) ||
                    file_write_all(fd, text, strlen(text)) || renameat(etc, DRAFT, etc, name)))
        unlinkat(etc, DRAFT, 0);
}

static bool lists_host(const char *hosts, const char *name)
{
    AUTO_FREE char *copy = xstrdup(hosts);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, "#")] = '\0';
        for (const char *word; (word = strsep(&line, " \t\r"));)
            if (!strcasecmp(word, name))
                return true;
    }
    return false;
}

/* What the image or a command has put in the file stays. The guest's DNS knows the sandbox's names too, so a
 * file that cannot be read is left alone. */
static void offer_hosts(int etc, struct owner root)
{
    AUTO_FREE char *hosts = kind_of(etc, "hosts") ? read_text(etc, "hosts") : xstrdup("");
    if (!hosts)
        return;
    bool has_localhost = lists_host(hosts, "localhost"), has_own = lists_host(hosts, GUEST_HOSTNAME);
    AUTO_FREE char *text = xprintf("%s%s%s%s", hosts, *hosts && hosts[strlen(hosts) - 1] != '\n' ? "\n" : "",
                                   has_localhost ? "" : LOCALHOST, has_own ? "" : OWN_HOST);
    if (!has_localhost || !has_own)
        offer_file(etc, "hosts", text, root);
}

/* The worker's own layer has this file, but a command may have changed it. No other name server can be
 * reached. */
static void offer_resolver(int etc, struct owner root)
{
    AUTO_FREE char *text = read_text(etc, "resolv.conf");
    if (!text || strcmp(text, GUEST_RESOLV_CONF) != 0)
        offer_file(etc, "resolv.conf", GUEST_RESOLV_CONF, root);
}

static void offer_link(int folder, const char *name, const char *target, struct owner root)
{
    if (folder >= 0 && !symlinkat(target, folder, name) &&
        fchownat(folder, name, root.uid, root.gid, AT_SYMLINK_NOFOLLOW))
        unlinkat(folder, name, 0);
}

static int prepare_etc(int top, struct owner root, struct error *err)
{
    static const char *const tables[] = {"passwd", "group"};
    AUTO_CLOSE int etc = enter(top, "etc", root, true);
    if (etc < 0)
        return errno == ENOSPC && !kind_of(top, "etc") ? 0 : fail_errno(err, "prepare /etc");
    for (size_t i = 0; i < COUNT(tables); i++)
        if (kind_of(etc, tables[i]) && !is_readable_table(etc, tables[i]) && move_aside(etc, tables[i]))
            return fail_errno(err, "move a broken /etc/%s aside", tables[i]);
    offer_hosts(etc, root);
    offer_resolver(etc, root);
    return 0;
}

/* Gives -1 for a home that is the root itself, or is not a plain path. */
static int enter_home(int top, const char *home, struct owner root, struct owner user, bool insist)
{
    AUTO_FREE char *copy = xstrdup(home);
    AUTO_CLOSE int folder = -1;
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest), *next; name; name = next) {
        next = strtok_r(NULL, "/", &rest);
        AUTO_CLOSE int parent = TAKE_FD(folder);
        if (!strcmp(name, ".") || !strcmp(name, "..") ||
            (folder = enter(parent < 0 ? top : parent, name, next ? root : user, insist)) < 0)
            return -1;
    }
    return TAKE_FD(folder);
}

static int seal(int top, int home, struct error *err)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    AUTO_CLOSE int tree =
        home < 0 ? -1 : open_tree(home, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (home >= 0 &&
        (tree < 0 || move_mount(tree, "", home, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH)))
        return fail_errno(err, "keep the home folder writable");
    return mount_setattr(top, "", AT_EMPTY_PATH, &read_only, sizeof read_only)
               ? fail_errno(err, "make the root read-only")
               : 0;
}

int rootfs_prepare(const char *path, const struct plan *plan, unsigned first_id, struct error *err)
{
    static const char *const mount_points[] = {
        "proc", "sys", "dev", "tmp", "workspace", "skills", &GUEST_FOLDER[1], "memories"};
    struct owner root = {first_id, first_id};
    struct owner user = {first_id + plan->image->user.uid, first_id + plan->image->user.gid};
    AUTO_CLOSE int top = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return fail_errno(err, "open the sandbox's root");
    for (size_t i = 0; i < COUNT(mount_points) - !(plan->memories.id || plan->memories.later); i++) {
        AUTO_CLOSE int folder = enter(top, mount_points[i], root, true);
        if (folder < 0)
            return fail_errno(err, "make /%s", mount_points[i]);
    }
    if (prepare_etc(top, root, err))
        return -1;
    AUTO_CLOSE int mnt = enter(top, "mnt", root, false);
    offer_link(mnt, "user-data", "/workspace", root);
    offer_link(mnt, "skills", "/skills", root);

    const char *named = json_text(plan->image->env, "HOME");
    AUTO_CLOSE int home = enter_home(top, named ? named : plan->image->user.home, root, user, plan->strict);
    return plan->strict ? seal(top, home, err) : 0;
}
