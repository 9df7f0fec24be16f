#include "worker/trees/operation.h"

#include "worker/runtime/freezer.h"
#include "worker/trees/beneath.h"
#include "worker/trees/cache.h"
#include "worker/trees/changes.h"
#include "worker/trees/checkout.h"
#include "worker/trees/download.h"
#include "worker/trees/facts.h"
#include "worker/trees/git_state.h"
#include "worker/trees/merge.h"
#include "worker/trees/patch.h"
#include "worker/trees/upload.h"

#include <string.h>
#include <unistd.h>

static int require_root(const struct tree_job *job, const struct capture *capture, struct error *err)
{
    return capture->root < 0
               ? fail(err, "file_not_found", "The scope has no folder %s.", json_str(job->order, "root"))
               : 0;
}

static int snapshot(struct view *view, json_t *result, struct error *err)
{
    struct tree_job *job = view->job;
    AUTO_CAPTURE struct capture capture = CAPTURE_EMPTY;
    if (capture_take(view, true, &capture, err) || require_root(job, &capture, err) ||
        (json_flag(job->order, "strict") && facts_check_strict(job, &capture, err)) ||
        git_state_apply(&capture.git, &capture.manifest, err))
        return -1;
    json_auto_t *facts = facts_of(job, &capture), *record = upload_tree(job, &capture, facts, err);
    return record ? json_object_update(result, record) : -1;
}

/* The fork's part of a merge. */
static int capture_fork(struct view *view, json_t *result, struct error *err)
{
    AUTO_CAPTURE struct capture capture = CAPTURE_EMPTY;
    if (capture_take(view, false, &capture, err) || require_root(view->job, &capture, err))
        return -1;
    json_auto_t *answer = upload_tree(view->job, &capture, NULL, err);
    return answer ? 0 : -1;
}

/* A path as people write it, made relative to the root. */
static char *relative_path(const json_t *order, char path[PATH_MAX])
{
    const char *given = json_str(order, "path"), *root = json_str(order, "root");
    size_t length = strlen(root);
    if (!strncmp(given, root, length) && (!given[length] || given[length] == '/'))
        given += length;
    while (*given == '/' || (*given == '.' && (!given[1] || given[1] == '/')))
        given++;
    for (length = strlen(given); length && given[length - 1] == '/';)
        length--;
    return file_path(path, "%.*s", (int)length, given);
}

static int compare(struct view *view, json_t *result, struct error *err)
{
    struct tree_job *job = view->job;
    const char *tree = json_str(job->order, "tree"), *below = relative_path(job->order, (char[PATH_MAX]){0});
    AUTO_CAPTURE struct capture capture = CAPTURE_EMPTY;
    AUTO_MANIFEST struct manifest base = {0};
    if (download_manifest(job, tree, &base, NULL, err) || capture_take(view, false, &capture, err))
        return -1;
    if (json_flag(job->order, "patch"))
        return patch_write(job, tree, &base, &capture, below, result, err);
    changes_list(&base, &capture.manifest, below, result);
    return 0;
}

static int fill_draft(struct view *view, struct checkout checkout, struct error *err)
{
    AUTO_CLOSE int root =
        beneath_root(view->job, view->workspace, json_str(view->job->order, "root"), true, err);
    checkout.root = root;
    return root < 0 ? -1 : checkout_apply(&checkout, err);
}

/* Until the exchange the workspace is the old tree, and from then on the new. What follows it only tidies. */
static int rewrite(struct view *view, const struct checkout *checkout, bool drafted, struct error *err)
{
    struct tree_job *job = view->job;
    const char *root = json_str(job->order, "root");
    struct error ignored;
    bool needed = drafted || checkout_is_needed(checkout);
    bool failed = needed && ((!drafted && view_draft(view, false, err)) || fill_draft(view, *checkout, err) ||
                             view_commit(view, err));
    json_auto_t *noted = failed ? NULL : tree_job_ask(job, "applied", NULL, NULL, 0, err);
    if (!failed && !noted)
        fail(err, err->code, "The workspace was changed, but that could not be recorded. %s", err->detail);
    if (needed && !view_settle(view, &ignored) && !failed) {
        AUTO_CLOSE int folder = beneath_root(job, view->workspace, root, false, &ignored);
        if (folder >= 0)
            cache_seed(job, capture_cache_path(job), root, folder, checkout->wanted);
    }
    return noted ? 0 : -1;
}

static void let_go(struct capture *capture)
{
    if (capture->root >= 0)
        close(TAKE_FD(capture->root));
}

static int restore(struct view *view, json_t *result, struct error *err)
{
    const json_t *order = view->job->order;
    AUTO_CAPTURE struct capture current = CAPTURE_EMPTY;
    AUTO_MANIFEST struct manifest wanted = {0};
    if (download_manifest(view->job, json_str(order, "tree"), &wanted, NULL, err))
        return -1;
    /* A workspace that has outgrown the limits is replaced unread. */
    bool unread = capture_take(view, false, &current, err);
    if (unread) {
        capture_clear(&current);
        if (strcmp(err->code, "too_large") != 0 || !json_is(order, "root", WORKSPACE) ||
            view_draft(view, true, err) || capture_take(view, false, &current, err))
            return -1;
    }
    let_go(&current);
    json_object_set(result, "scope_id", json_get(order, "scope_id"));
    json_object_set(result, "snapshot_id", json_get(order, "snapshot_id"));
    return rewrite(
        view, &(struct checkout){view->job, -1, &current.manifest, &wanted, json_str(order, "tree"), NULL},
        unread, err);
}

static int merge(struct view *view, json_t *result, struct error *err)
{
    struct tree_job *job = view->job;
    AUTO_CAPTURE struct capture ours = CAPTURE_EMPTY;
    AUTO_MERGE struct merge merged = {0};
    json_auto_t *trees = tree_job_ask(job, "merge_trees", NULL, NULL, 0, err);
    const char *theirs = json_str(trees, "theirs");
    if (!trees || capture_take(view, false, &ours, err) ||
        merge_trees(job, json_str(trees, "base"), &ours, theirs, &merged, err))
        return -1;
    if (json_object_size(merged.conflicts)) {
        merge_tell_conflicts(&merged, result);
        return 0;
    }
    let_go(&ours);
    changes_list(&ours.manifest, &merged.result, "", result);
    json_object_set_new(result, "dry_run", json_boolean(json_flag(job->order, "dry_run")));
    if (json_flag(job->order, "dry_run"))
        return 0;
    return rewrite(view, &(struct checkout){job, -1, &ours.manifest, &merged.result, theirs, &merged.made},
                   false, err);
}

static const struct {
    const char *kind;
    int (*run)(struct view *view, json_t *result, struct error *err);
} operations[] = {{"snapshot", snapshot},
                  {"capture", capture_fork},
                  {"changes", compare},
                  {"restore", restore},
                  {"merge", merge}};

bool operation_rewrites(const json_t *order)
{
    return json_is(order, "kind", "restore") ||
           (json_is(order, "kind", "merge") && !json_flag(order, "dry_run"));
}

int operation_run(const json_t *order, const struct record *record, json_t *result, struct error *err)
{
    AUTO_TREE_JOB struct tree_job job = tree_job_open(order);
    AUTO_THAW struct freezer freezer = {0};
    AUTO_VIEW struct view view = {0};
    alarm(json_int(order, "seconds"));
    for (size_t i = 0; i < COUNT(operations); i++) {
        if (!json_is(order, "kind", operations[i].kind))
            continue;
        /* Frozen first: the watchdog must not share the namespace that holds the disk. */
        if (view_prepare(&view, &job, err) || freezer_freeze(&freezer, record, err) ||
            view_mount(&view, operation_rewrites(order), err))
            return -1;
        return operations[i].run(&view, result, err);
    }
    return fail(err, "invalid_request", "A worker has no such kind of snapshot job.");
}
