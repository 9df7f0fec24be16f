#include "worker/trees/patch.h"

#include "worker/trees/content.h"
#include "worker/trees/download.h"
#include "worker/trees/jail.h"

#include <string.h>

#define PATCH_MAX (11 * MIB) /* a job's answer is one message */
#define NO_BLOB "0000000000000000000000000000000000000000"

struct patch {
    struct tree_job *job;
    const char *tree;
    int root;
    struct jail *jail;
    struct evbuffer *out;
};

static bool needs_escape(unsigned char byte)
{
    return byte < ' ' || byte > '~' || byte == '"' || byte == '\\';
}

/* As Git quotes it, and also if it has a space. */
static void add_name(struct evbuffer *out, const char *before, char side, const char *path)
{
    bool quoted = false;
    for (const char *c = path; *c; c++)
        quoted |= needs_escape(*c) || *c == ' ';
    evbuffer_add_printf(out, "%s%s%c/", before, quoted ? "\"" : "", side);
    for (const char *c = path; *c; c++)
        evbuffer_add_printf(out, needs_escape(*c) ? "\\%03o" : "%c", (unsigned char)*c);
    evbuffer_add(out, "\"", quoted);
}

static unsigned git_mode(const struct manifest_entry *entry)
{
    return entry->kind == ENTRY_SYMLINK ? 0120000 : entry->mode & 0100 ? 0100755 : 0100644;
}

static void add_header(struct evbuffer *out, const struct manifest_entry *old,
                       const struct manifest_entry *new)
{
    const char *path = (old ? old : new)->path;
    add_name(out, "diff --git ", 'a', path);
    add_name(out, " ", 'b', path);
    if (!old)
        evbuffer_add_printf(out, "\nnew file mode %o", git_mode(new));
    else if (!new)
        evbuffer_add_printf(out, "\ndeleted file mode %o", git_mode(old));
    else if (git_mode(old) != git_mode(new))
        evbuffer_add_printf(out, "\nold mode %o\nnew mode %o", git_mode(old), git_mode(new));
    evbuffer_add(out, "\n", 1);
}

static void add_body(struct evbuffer *out, const struct manifest_entry *old, const struct manifest_entry *new,
                     const struct frame *diff)
{
    const char *old_id = NO_BLOB, *new_id = NO_BLOB;
    json_unpack(json_get(diff->head, "ids"), "[ss]", &old_id, &new_id);
    evbuffer_add_printf(out, "index %.40s..%.40s", old ? old_id : NO_BLOB, new ? new_id : NO_BLOB);
    if (old && new &&git_mode(old) == git_mode(new))
        evbuffer_add_printf(out, " %o", git_mode(old));
    if (diff->size && *diff->data == '@') {
        if (old)
            add_name(out, "\n--- ", 'a', old->path);
        else
            evbuffer_add_printf(out, "\n--- /dev/null");
        if (new)
            add_name(out, "\n+++ ", 'b', new->path);
        else
            evbuffer_add_printf(out, "\n+++ /dev/null");
    }
    evbuffer_add(out, "\n", 1);
    evbuffer_add(out, diff->data, diff->size);
}

static int load(const struct patch *patch, const struct manifest_entry *entry, bool stored, char *data,
                struct error *err)
{
    if (!entry)
        return 0;
    if (entry->kind == ENTRY_SYMLINK) {
        memcpy(data, entry->target, strnlen(entry->target, entry->size));
        return 0;
    }
    return stored ? download_file(patch->job, patch->tree, entry, data, err)
                  : content_read(patch->root, entry->path, 0, data, entry->size, err);
}

static int add_file(const struct patch *patch, const struct manifest_entry *old,
                    const struct manifest_entry *new, struct error *err)
{
    if (!old && !new)
        return 0;
    json_int_t old_size = old ? (json_int_t)old->size : 0, new_size = new ? (json_int_t) new->size : 0;
    const char *path = (old ? old : new)->path;
    if (old && new &&digest_equal(&old->digest, &new->digest)) {
        if (git_mode(old) != git_mode(new))
            add_header(patch->out, old, new);
        return 0;
    }
    if ((size_t)old_size > CHANGES_FILE_MAX || (size_t)new_size > CHANGES_FILE_MAX)
        return fail(err, "too_large",
                    "%.300s is over %zu MiB, too large for a patch. Leave it out with \"exclude\".", path,
                    CHANGES_FILE_MAX / MIB);
    AUTO_FREE char *both = xcalloc(old_size + new_size + 1);
    AUTO_FRAME struct frame diff = {0};
    if (load(patch, old, true, both, err) || load(patch, new, false, both + old_size, err) ||
        jail_ask(patch->jail, json_pack("{s:s,s:[II]}", "op", "diff", "sizes", old_size, new_size), both,
                 old_size + new_size, &diff, err))
        return -1;
    if (json_get(diff.head, "fault"))
        return fail(err, "internal", "compare %.300s: %s", path, json_str(diff.head, "fault"));
    add_header(patch->out, old, new);
    add_body(patch->out, old, new, &diff);
    return 0;
}

static int add_files(const struct patch *patch, const struct change *changes, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct manifest_entry *old = changes[i].old, *new = changes[i].new;
        /* To Git, a file that becomes a link is a deletion and an addition. */
        if (old && new && old->kind != new->kind
                ? add_file(patch, old, NULL, err) || add_file(patch, NULL, new, err)
                : add_file(patch, old, new, err))
            return -1;
        if (evbuffer_get_length(patch->out) > PATCH_MAX)
            return fail(err, "too_large",
                        "The patch is over %zu MiB. Ask for less, with \"path\" or \"exclude\".",
                        PATCH_MAX / MIB);
    }
    return 0;
}

int patch_write(struct tree_job *job, const char *tree, int root, const struct change *changes, size_t count,
                json_t *result, struct error *err)
{
    AUTO_JAIL struct jail jail = {.job = job, .folder = VIEW_EMPTY};
    struct patch patch = {job, tree, root, &jail, must(evbuffer_new())};
    int failed = add_files(&patch, changes, count, err);
    size_t size = evbuffer_get_length(patch.out);
    if (!failed)
        json_object_set_new(result, "patch",
                            json_base64(size ? (void *)evbuffer_pullup(patch.out, -1) : "", size));
    evbuffer_free(patch.out);
    return failed;
}
