#include "worker/trees/git_state.h"

#include "worker/trees/beneath.h"
#include "worker/trees/git_helper.h"
#include "worker/trees/jail.h"
#include "worker/trees/view.h"

#include <string.h>

/* libgit2 would wait on a FIFO until its time is up. */
static const char *find_trap(const struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];
        if (entry->kind == ENTRY_SPECIAL &&
            (manifest_is_git_path(entry->path) || !strncmp(basename(entry->path), ".git", 4)))
            return entry->path;
    }
    return NULL;
}

static json_t *fault_of(const char *text)
{
    return json_pack("{s:o}", "fault", json_from_bytes(text, strnlen(text, 400)));
}

static bool is_made_of(const char *text, size_t length, const char *characters)
{
    return strlen(text) == length && !text[strspn(text, characters)];
}

/* Keeps only what an honest helper would have said. */
static json_t *vet(const json_t *head)
{
    const char *revision = json_str(head, "revision"), *index = json_str(head, "index_revision");
    if (json_text(head, "fault"))
        return fault_of(json_str(head, "fault"));
    if ((strcmp(revision, "unborn") != 0 && !is_made_of(revision, 40, "0123456789abcdef")) ||
        !is_made_of(index, DIGEST_TEXT_SIZE - 1, "sh:0123456789abcdef"))
        return json_object();
    return json_pack("{s:b,s:s,s:s}", "top", json_flag(head, "top"), "revision", revision, "index_revision",
                     index);
}

int git_state_read(struct tree_job *job, const char *root, const struct manifest *manifest,
                   struct frame *state, struct error *err)
{
    AUTO_JAIL struct jail jail = {.job = job, .folder = VIEW_JAIL};
    const char *trap = find_trap(manifest);
    if (!strcmp(root, WORKSPACE) && !manifest_find(manifest, ".git")) {
        state->head = json_object();
        return 0;
    }
    if (trap) {
        state->head = fault_of(PATH("%.300s is a special file", trap));
        return 0;
    }
    tree_job_progress(job, "reading Git", 0, 0);
    bool failed =
        jail_ask(&jail, json_pack("{s:s,s:s}", "op", "status", "folder", root), NULL, 0, state, err);
    if (failed && strcmp(err->code, "too_large") != 0)
        return -1;
    json_auto_t *said = TAKE(state->head);
    if (failed)
        frame_clear(state);
    state->head = failed ? fault_of(err->detail) : vet(said);
    return 0;
}

/* Takes the next record, or gives NULL. */
static const char *next_record(const struct frame *state, size_t *offset, char *mark)
{
    const char *record = (const char *)state->data + *offset;
    size_t left = state->size - *offset, length = left ? strnlen(record, left) : 0;
    if (!length || length == left)
        return NULL;
    *offset += length + 1;
    *mark = *record;
    return record + 1;
}

static int add_missing(const struct frame *state, struct manifest *manifest, struct error *err)
{
    AUTO_MANIFEST struct manifest missing = {0};
    const char *path;
    char mark;
    for (size_t offset = 0; (path = next_record(state, &offset, &mark));) {
        struct manifest_entry entry = {.path = (char *)path, .kind = ENTRY_MISSING, .git = ENTRY_GIT_TRACKED};
        if (mark != GIT_MARK_DIRTY && manifest_is_plain_path(path) && !manifest_find(manifest, path) &&
            manifest_add(&missing, &entry, err))
            return -1;
    }
    manifest_sort(&missing);
    for (size_t i = 0; i < missing.count; i++)
        if ((!i || strcmp(missing.entries[i - 1].path, missing.entries[i].path) != 0) &&
            manifest_add(manifest, &missing.entries[i], err))
            return -1;
    if (missing.count)
        manifest_sort(manifest);
    return 0;
}

/* A repository inside this one is untracked as a whole. */
static void soil_folder(struct manifest *manifest, const char *prefix)
{
    size_t length = strlen(prefix);
    AUTO_FREE char *folder = must(strndup(prefix, length - 1));
    const struct manifest_entry *end = manifest->entries + manifest->count;
    for (struct manifest_entry *entry = manifest_find(manifest, folder); entry && entry < end; entry++) {
        int order = strncmp(entry->path, prefix, length);
        if (order > 0)
            break;
        entry->dirty |= !order && entry->git == ENTRY_GIT_UNTRACKED;
    }
}

int git_state_apply(const struct frame *state, struct manifest *manifest, struct error *err)
{
    const char *path;
    char mark;
    if (!json_get(state->head, "revision"))
        return 0;
    for (size_t i = 0; i < manifest->count; i++)
        if (manifest->entries[i].kind != ENTRY_DIRECTORY && manifest_is_listed(&manifest->entries[i]))
            manifest->entries[i].git = ENTRY_GIT_UNTRACKED;
    if (add_missing(state, manifest, err))
        return -1;
    for (size_t offset = 0; (path = next_record(state, &offset, &mark));) {
        struct manifest_entry *entry = manifest_find(manifest, path);
        if (entry && mark == GIT_MARK_INDEXED)
            entry->git = ENTRY_GIT_TRACKED;
        else if (entry)
            entry->dirty = true;
        else if (mark == GIT_MARK_DIRTY && *path && path[strlen(path) - 1] == '/')
            soil_folder(manifest, path);
    }
    return 0;
}
