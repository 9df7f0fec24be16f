#include "worker/trees/base.h"

#include "paddock/base/id.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/process.h"
#include "worker/base/boot.h"
#include "worker/base/job.h"
#include "worker/base/settings.h"
#include "worker/disks/holdings.h"
#include "worker/disks/host_room.h"
#include "worker/disks/loan.h"
#include "worker/trees/beneath.h"
#include "worker/trees/cache.h"
#include "worker/trees/checkout.h"
#include "worker/trees/download.h"
#include "worker/trees/layers.h"
#include "worker/trees/layout.h"
#include "worker/uplink/servers.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define BASES PATH("%s/bases", settings.state_dir)
#define TRASH PATH("%s/bases-trash", settings.state_dir)
#define ENTRY_BYTES (4096 + 512)
#define TIDY_SECONDS 3
#define SPARE_SECONDS 900 /* how long an unused base waits for another fork of its snapshot */
#define GRACE_SECONDS 2

static struct timer *timer; /* NULL once closed */
static json_t *needs;       /* {asked, asked_at, stale, used, alive}, while a tidying is under way */
static void (*tell_unused)(const char *tree);
static struct job_queue removals = {.width = 1};

/* Each entry takes an inode and whole blocks. */
off_t base_room(uint64_t entries, uint64_t bytes)
{
    return (off_t)(entries * ENTRY_BYTES + bytes);
}

off_t base_holdings(const char *tenant_id)
{
    return holdings_under(PATH("%s/", BASES), tenant_id);
}

static off_t room_needed(const struct manifest *manifest)
{
    return base_room(manifest->count, manifest_data_bytes(manifest));
}

static int fill(struct tree_job *job, const char *id, const char *folder, const char *draft,
                struct error *err)
{
    AUTO_STORED_TREE struct stored_tree tree = {0};
    AUTO_MANIFEST struct manifest narrowed = {0};
    if (download_tree(job, id, &tree, err) ||
        loan_claim(folder, job->tenant_id, room_needed(&tree.manifest), err))
        return -1;
    bool is_disk = !strcmp(tree.root, LAYOUT_TREE_ROOT);
    const char *root = is_disk ? WORKSPACE : tree.root;
    if (file_make_folder(is_disk ? draft : PATH("%s" WORKSPACE, draft), 0755, err))
        return -1;
    AUTO_CLOSE int layers = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct checkout checkout = {job, layers, &(struct manifest){0}, &tree.manifest, id, NULL, is_disk};
    if (is_disk && (checkout_apply(&checkout, err) || layers_workspace(&tree.manifest, &narrowed, err)))
        return -1;
    AUTO_CLOSE int workspace = beneath_open(layers, LAYOUT_WORKSPACE, O_RDONLY | O_DIRECTORY);
    AUTO_CLOSE int top = checkout.root = beneath_root(job, workspace, root, true, err);
    if (top < 0 || (!is_disk && checkout_apply(&checkout, err)))
        return -1;
    cache_seed(job, PATH("%s/" BASE_CACHE, folder), root, top, is_disk ? &narrowed : &tree.manifest, NULL);
    return holdings_label(folder, job->tenant_id, room_needed(&tree.manifest), true, err);
}

static int unpack(struct tree_job *job, const char *tree, const char *folder, struct error *err)
{
    const char *draft = PATH("%s/draft", folder);
    struct error ignored;
    if (!access(draft, F_OK) && process_remove_tree(draft, err))
        return -1;
    if (!fill(job, tree, folder, draft, err))
        return rename(draft, PATH("%s/" BASE_LAYERS, folder)) ? fail_errno(err, "name a fork's base") : 0;
    /* The half-written tree may be what filled the host's disk, and nothing else removes it while the fork
     * exists. */
    (void)!process_remove_tree(draft, &ignored);
    (void)!holdings_label(folder, job->tenant_id, 0, true, &ignored);
    return -1;
}

static void locate(const char *tree, uid_t uid, gid_t gid, char folder[PATH_MAX])
{
    file_path(folder, "%s/%s.%s.%u.%u", BASES, tree, boot_id(), uid, gid);
}

bool base_keep(const char *tree, uid_t uid, gid_t gid)
{
    char folder[PATH_MAX];
    locate(tree, uid, gid, folder);
    return id_valid(tree) && !access(PATH("%s/" BASE_LAYERS, folder), F_OK) &&
           !utimensat(AT_FDCWD, folder, NULL, 0);
}

int base_fetch(struct tree_job *job, const char *tree, char folder[PATH_MAX], struct error *err)
{
    if (!id_valid(tree))
        return fail(err, "invalid_request", "The base is not a UUID.");
    locate(tree, job->uid, job->gid, folder);
    if (file_make_folder(folder, 0700, err))
        return -1;
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) || futimens(lock, NULL))
        return fail_errno(err, "lock a fork's base");
    return access(PATH("%s/" BASE_LAYERS, folder), F_OK) ? unpack(job, tree, folder, err) : 0;
}

static json_t *list_bases(void)
{
    json_t *names = json_array();
    DIR *bases = opendir(BASES);
    for (const struct dirent *entry; bases && (entry = readdir(bases));)
        if (id_valid(PATH("%.*s", ID_SIZE - 1, entry->d_name)))
            json_array_append_new(names, json_string(entry->d_name));
    if (bases)
        closedir(bases);
    return names;
}

json_t *base_list_fetched(void)
{
    json_auto_t *names = list_bases();
    json_t *trees = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (strstr(name, boot_id()) && !access(PATH("%s/%s/" BASE_LAYERS, BASES, name), F_OK))
            json_array_append_new(trees, json_stringn(name, ID_SIZE - 1));
    }
    return trees;
}

/* A base that was fetched lately is kept, since its fork may have arrived after the server answered. */
static void discard_if_spare(const char *name)
{
    const char *tree = PATH("%.*s", ID_SIZE - 1, name), *folder = PATH("%s/%s", BASES, name);
    AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    time_t patience = json_lists(json_get(needs, "alive"), tree) ? SPARE_SECONDS : GRACE_SECONDS;
    struct stat status;
    char unique[ID_SIZE];
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) || fstat(lock, &status))
        return;
    if (strstr(name, boot_id()) &&
        (!json_lists(json_get(needs, "asked"), tree) || json_lists(json_get(needs, "used"), tree) ||
         json_int(needs, "asked_at") - status.st_mtime < patience))
        return;
    id_random(unique);
    mkdir(TRASH, 0700);
    rename(folder, PATH("%s/%s", TRASH, unique));
}

static int tidy(void *arg, json_t *result, struct error *err)
{
    json_auto_t *names = list_bases();
    for (size_t i = 0; i < json_array_size(names); i++)
        discard_if_spare(json_string_value(json_array_get(names, i)));
    return access(TRASH, F_OK) ? 0 : process_remove_tree(TRASH, err);
}

static void on_tidied(void *arg, const json_t *result, const struct error *err)
{
    if (err)
        log_error("remove unused bases: %s", err->detail);
    json_decref(TAKE(needs));
    timer_set(timer, TIDY_SECONDS);
}

static void on_needs(void *arg, const struct http_reply *reply)
{
    if (!timer)
        return;
    /* Most of the time, every base is in use. */
    if (!reply->body ||
        (json_equal(json_get(reply->body, "used"), json_get(needs, "asked")) && !json_flag(needs, "stale"))) {
        on_tidied(NULL, NULL, NULL);
        return;
    }
    json_object_update(needs, reply->body);
    for (size_t i = 0; i < json_array_size(json_get(needs, "asked")); i++) {
        const char *tree = json_string_value(json_array_get(json_get(needs, "asked"), i));
        if (!json_lists(json_get(needs, "used"), tree))
            tell_unused(tree);
    }
    job_start(&(struct job_spec){.queue = &removals, .run = tidy, .on_done = on_tidied});
}

static void ask(void *arg)
{
    json_auto_t *names = list_bases(), *trees = json_array();
    bool stale = !access(TRASH, F_OK);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        json_array_append_new(trees, json_stringn(name, ID_SIZE - 1));
        stale |= !strstr(name, boot_id());
    }
    if (!json_array_size(trees) && !stale) {
        timer_set(timer, TIDY_SECONDS);
        return;
    }
    json_auto_t *head = json_pack("{s:s,s:O,s:b}", "op", "bases", "trees", trees, "short",
                                  !host_room_is_ample(loan_free_room()));
    needs = json_pack("{s:O,s:I,s:b}", "asked", trees, "asked_at", (json_int_t)time(NULL), "stale", stale);
    servers_post("/internal/snapshot", head, TIDY_SECONDS, on_needs, NULL);
}

void base_open(void (*on_unused)(const char *tree))
{
    tell_unused = on_unused;
    timer = timer_new(ask, NULL);
    timer_set(timer, TIDY_SECONDS);
}

void base_close(void)
{
    timer_free(TAKE(timer));
    json_decref(TAKE(needs));
}
