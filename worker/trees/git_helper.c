#include "worker/trees/git_helper.h"

#include "paddock/base/json.h"
#include "paddock/manifest/manifest.h"
#include "worker/trees/git_ignore.h"

#include <git2.h>
#include <string.h>

/* What a request opens is freed in one place. */
struct status {
    git_repository *repository;
    git_index *index;
    git_status_list *list;
    const char *prefix; /* the folder within the repository: empty, or with a slash at the end */
    struct evbuffer *records;
};

int git_helper_open(struct error *err)
{
    static const int levels[] = {GIT_CONFIG_LEVEL_SYSTEM, GIT_CONFIG_LEVEL_XDG, GIT_CONFIG_LEVEL_GLOBAL};
    if (git_libgit2_init() < 0 || git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0))
        return fail(err, "internal", "libgit2 did not start");
    for (size_t i = 0; i < COUNT(levels); i++)
        git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, levels[i], "");
    /* These extensions are safe to accept: they change the format of neither the index nor the commits. */
    git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, (const char *[]){"partialclone", "worktreeconfig"}, (size_t)2);
    digest_of("", 0); /* OpenSSL reads its settings at first use */
    return 0;
}

/* The path within the folder, or NULL if it lies outside. */
static const char *within(const struct status *status, const char *path)
{
    size_t length = strlen(status->prefix);
    return strncmp(path, status->prefix, length) ? NULL : path + length;
}

static void record(const struct status *status, char mark, const char *path)
{
    if (!(path = within(status, path)))
        return;
    evbuffer_add(status->records, &mark, 1);
    evbuffer_add(status->records, path, strlen(path) + 1);
}

static int record_changes(struct status *status)
{
    git_status_options options = {.version = GIT_STATUS_OPTIONS_VERSION,
                                  .flags = GIT_STATUS_OPT_INCLUDE_UNTRACKED |
                                           GIT_STATUS_OPT_RECURSE_UNTRACKED_DIRS};
    if (git_status_list_new(&status->list, status->repository, &options))
        return -1;
    for (size_t i = 0; i < git_status_list_entrycount(status->list); i++) {
        const git_status_entry *entry = git_status_byindex(status->list, i);
        const char *path =
            (entry->head_to_index ? entry->head_to_index : entry->index_to_workdir)->old_file.path;
        const git_index_entry *indexed = git_index_get_bypath(status->index, path, 0);
        if (entry->status & GIT_STATUS_INDEX_DELETED)
            record(status, GIT_MARK_REMOVED, path);
        /* libgit2 takes what a sparse checkout left out for deleted. */
        if (entry->status != GIT_STATUS_WT_DELETED || !indexed ||
            !(indexed->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE))
            record(status, GIT_MARK_DIRTY, path);
    }
    return 0;
}

/* Gives the digest of what `git ls-files --stage -z` prints. */
static json_t *record_index(const struct status *status)
{
    struct evbuffer *listing = must(evbuffer_new());
    char text[DIGEST_TEXT_SIZE];
    git_index_set_caps(status->index, 0); /* in the order of bytes, whatever core.ignoreCase says */
    for (size_t i = 0; i < git_index_entrycount(status->index); i++) {
        const git_index_entry *entry = git_index_get_byindex(status->index, i);
        const char *path = within(status, entry->path);
        if (path)
            evbuffer_add_printf(listing, "%06o %s %d\t%s%c", entry->mode, git_oid_tostr_s(&entry->id),
                                git_index_entry_stage(entry), path, 0);
        record(status, GIT_MARK_INDEXED, entry->path);
    }
    struct digest digest = digest_of(evbuffer_pullup(listing, -1), evbuffer_get_length(listing));
    evbuffer_free(listing);
    return json_string(digest_text(&digest, text));
}

static int read_status(struct status *status, const char *folder, json_t *head)
{
    git_oid commit;
    int opened = git_repository_open_ext(&status->repository, folder, GIT_REPOSITORY_OPEN_CROSS_FS, NULL);
    if (opened)
        return opened == GIT_ENOTFOUND ? 0 : -1;
    const char *top = git_repository_workdir(status->repository);
    if (!top || strncmp(folder, top, strlen(top)) != 0)
        return 0;
    status->prefix = folder + strlen(top);
    int unborn = git_repository_head_unborn(status->repository);
    if (unborn < 0 || (!unborn && git_reference_name_to_id(&commit, status->repository, "HEAD")) ||
        git_repository_index(&status->index, status->repository) || record_changes(status))
        return -1;
    json_object_set_new(head, "top", json_boolean(!*status->prefix));
    json_object_set_new(head, "revision", json_string(unborn ? "unborn" : git_oid_tostr_s(&commit)));
    return json_object_set_new(head, "index_revision", record_index(status));
}

static int answer_status(const struct frame *request, json_t *head, struct evbuffer *data)
{
    AUTO_FREE char *folder = xprintf("%s/", json_str(request->head, "folder"));
    struct status status = {.records = data};
    int result = read_status(&status, folder, head);
    git_status_list_free(status.list);
    git_index_free(status.index);
    git_repository_free(status.repository);
    return result;
}

static git_merge_file_input side(const struct frame *request, size_t index)
{
    git_merge_file_input input = {.version = GIT_MERGE_FILE_INPUT_VERSION,
                                  .ptr = request->size ? (char *)request->data : ""};
    for (size_t i = 0; i <= index; i++) {
        input.ptr += input.size;
        input.size = json_integer_value(json_array_get(json_get(request->head, "sizes"), i));
    }
    return input;
}

static json_t *blob_id(const git_merge_file_input *input)
{
    git_oid id;
    return git_odb_hash(&id, input->ptr, input->size, GIT_OBJECT_BLOB) ? NULL
                                                                       : json_string(git_oid_tostr_s(&id));
}

static int add_line(const git_diff_delta *delta, const git_diff_hunk *hunk, const git_diff_line *line,
                    void *data)
{
    if (line->origin == GIT_DIFF_LINE_FILE_HDR)
        return 0;
    if (line->origin == GIT_DIFF_LINE_CONTEXT || line->origin == GIT_DIFF_LINE_ADDITION ||
        line->origin == GIT_DIFF_LINE_DELETION)
        evbuffer_add(data, &line->origin, 1);
    return evbuffer_add(data, line->content, line->content_len);
}

static int answer_diff(const struct frame *request, json_t *head, struct evbuffer *data)
{
    git_merge_file_input old = side(request, 0), new = side(request, 1);
    git_diff_options options = {
        .version = GIT_DIFF_OPTIONS_VERSION, .flags = GIT_DIFF_SHOW_BINARY, .context_lines = 3};
    git_patch *patch = NULL;
    int result =
        git_patch_from_buffers(&patch, old.ptr, old.size, "old", new.ptr, new.size, "new", &options) ||
        git_patch_print(patch, add_line, data) ||
        json_object_set_new(head, "ids", json_pack("[oo]", blob_id(&old), blob_id(&new)));
    git_patch_free(patch);
    return result;
}

static int answer_merge(const struct frame *request, json_t *head, struct evbuffer *data)
{
    git_merge_file_input base = side(request, 0), ours = side(request, 1), theirs = side(request, 2);
    git_merge_file_result result;
    if (git_merge_file(&result, &base, &ours, &theirs, NULL))
        return -1;
    json_object_set_new(head, "merged", json_boolean(result.automergeable));
    if (result.automergeable)
        evbuffer_add(data, result.ptr, result.len);
    git_merge_file_result_free(&result);
    return 0;
}

void git_helper_answer(const struct frame *request, json_t *head, struct evbuffer *data)
{
    if (!(json_is(request->head, "op", "status")    ? answer_status
          : json_is(request->head, "op", "diff")    ? answer_diff
          : json_is(request->head, "op", "rules")   ? git_ignore_answer_rules
          : json_is(request->head, "op", "ignored") ? git_ignore_answer_path
                                                    : answer_merge)(request, head, data))
        return;
    const char *why = git_error_last() ? git_error_last()->message : "libgit2 gave no reason";
    evbuffer_drain(data, SIZE_MAX);
    json_object_clear(head);
    json_object_set_new(head, "fault", json_from_bytes(why, strlen(why)));
}
