#include "worker/disks/holdings.h"

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/map.h"
#include "paddock/base/memory.h"
#include "worker/base/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>

/* Its value is "TENANT BYTES", and then " unwritten" while a folder is being filled. */
#define ATTRIBUTE "trusted.paddock.holder"
#define UNWRITTEN " unwritten"
#define LABEL_SIZE 80

struct total {
    TAILQ_ENTRY(total) link;
    char tenant_id[ID_SIZE];
    off_t bytes;
};

struct holding {
    TAILQ_ENTRY(holding) link;
    char tenant_id[ID_SIZE];
    off_t bytes, reserved;
    char path[];
};

TAILQ_HEAD(holding_list, holding);
static struct holding_list disks = TAILQ_HEAD_INITIALIZER(disks), folders = TAILQ_HEAD_INITIALIZER(folders);
static TAILQ_HEAD(, total) totals = TAILQ_HEAD_INITIALIZER(totals);
static struct map by_path, by_tenant;
static off_t unwritten, all_reserved;
static time_t counted_at;

static void charge(const char *tenant_id, off_t bytes)
{
    struct total *total = map_get(&by_tenant, tenant_id);
    if (!total) {
        total = xcalloc(sizeof *total);
        snprintf(total->tenant_id, sizeof total->tenant_id, "%s", tenant_id);
        map_put(&by_tenant, total->tenant_id, total);
        TAILQ_INSERT_TAIL(&totals, total, link);
    }
    if (!(total->bytes += bytes)) {
        map_remove(&by_tenant, total->tenant_id);
        TAILQ_REMOVE(&totals, total, link);
        free(total);
    }
}

static void forget(struct holding_list *list, struct holding *holding)
{
    charge(holding->tenant_id, -holding->bytes);
    all_reserved -= holding->reserved;
    map_remove(&by_path, holding->path);
    TAILQ_REMOVE(list, holding, link);
    free(holding);
}

static void set(struct holding_list *list, const char *path, const char *tenant_id, off_t bytes,
                off_t reserved)
{
    struct holding *holding = map_get(&by_path, path);
    if (holding)
        forget(list, holding);
    if (!bytes || !*tenant_id)
        return;
    holding = xcalloc(sizeof *holding + strlen(path) + 1);
    holding->bytes = bytes;
    holding->reserved = reserved;
    snprintf(holding->tenant_id, sizeof holding->tenant_id, "%s", tenant_id);
    memcpy(holding->path, path, strlen(path) + 1);
    TAILQ_INSERT_TAIL(list, holding, link);
    map_put(&by_path, holding->path, holding);
    charge(tenant_id, bytes);
    all_reserved += reserved;
}

void holdings_set(const char *path, const char *tenant_id, off_t bytes, off_t reserved)
{
    set(&disks, path, tenant_id, bytes, reserved);
}

off_t holdings_of(const char *tenant_id)
{
    const struct total *total = map_get(&by_tenant, tenant_id);
    return total ? total->bytes : 0;
}

json_t *holdings_above(off_t bytes)
{
    json_t *tenants = json_array();
    const struct total *total;
    TAILQ_FOREACH (total, &totals, link)
        if (total->bytes > bytes)
            json_array_append_new(tenants, json_string(total->tenant_id));
    return tenants;
}

off_t holdings_under(const char *prefix, const char *tenant_id)
{
    const struct holding *holding;
    off_t bytes = 0;
    TAILQ_FOREACH (holding, &folders, link)
        if (!strcmp(holding->tenant_id, tenant_id) && !strncmp(holding->path, prefix, strlen(prefix)))
            bytes += holding->bytes;
    return bytes;
}

off_t holdings_unwritten(void)
{
    return unwritten + all_reserved;
}

off_t holdings_reserved(const char *path)
{
    const struct holding *holding = map_get(&by_path, path);
    return holding ? holding->reserved : 0;
}

int holdings_label(const char *path, const char *tenant_id, off_t bytes, bool written, struct error *err)
{
    char label[LABEL_SIZE];
    snprintf(label, sizeof label, "%s %lld%s", tenant_id, (long long)bytes, written ? "" : UNWRITTEN);
    /* A full host must not keep a sandbox from starting, to delete its files. */
    if (*tenant_id && setxattr(path, ATTRIBUTE, label, strlen(label), 0) && errno != ENOSPC)
        return fail_errno(err, "note whose %s is", path);
    /* The time of the folder above tells holdings_recount that something has changed. */
    return utimensat(AT_FDCWD, dirname(PATH("%s", path)), NULL, 0) ? fail_errno(err, "note whose %s is", path)
                                                                   : 0;
}

static void count_one(struct holding_list *list, const char *path)
{
    char label[LABEL_SIZE] = "", *rest;
    struct stat status;
    if (getxattr(path, ATTRIBUTE, label, sizeof label - 1) < ID_SIZE || stat(path, &status))
        return;
    label[ID_SIZE - 1] = '\0';
    off_t bytes = strtoll(label + ID_SIZE, &rest, 10);
    if (!strcmp(rest, UNWRITTEN))
        unwritten += bytes;
    if (list == &disks)
        set(list, path, label, status.st_blocks * 512 + bytes, bytes);
    else
        set(list, path, label, bytes, 0);
}

static void count_all(struct holding_list *list, const char *name)
{
    DIR *folder = opendir(PATH("%s/%s", settings.state_dir, name));
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            count_one(list, PATH("%s/%s/%s", settings.state_dir, name, entry->d_name));
    if (folder)
        closedir(folder);
}

static void forget_all(struct holding_list *list)
{
    TAILQ_FOREACH_SAFE (holding, list, link)
        forget(list, holding);
}

/* Times are coarse, so a change in the second before the last count may have been followed by another. */
static bool has_changed(const char *name)
{
    struct stat status;
    return !stat(PATH("%s/%s", settings.state_dir, name), &status) &&
           (status.st_mtime >= counted_at - 1 || time(NULL) < counted_at);
}

void holdings_recount(void)
{
    static const char *const parents[] = {"bases", "spool", "skills"};
    bool changed = false;
    for (size_t i = 0; i < COUNT(parents); i++)
        changed |= has_changed(parents[i]);
    if (!changed)
        return;
    counted_at = time(NULL);
    forget_all(&folders);
    unwritten = 0;
    for (size_t i = 0; i < COUNT(parents); i++)
        count_all(&folders, parents[i]);
}

void holdings_open(void)
{
    count_all(&disks, "disks");
    count_all(&disks, "memories");
    holdings_recount();
}

void holdings_close(void)
{
    forget_all(&disks);
    forget_all(&folders);
}
