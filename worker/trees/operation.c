#include "worker/trees/operation.h"

#include "worker/trees/beneath.h"
#include "worker/trees/cache.h"
#include "worker/trees/changes.h"
#include "worker/trees/checkout.h"
#include "worker/trees/comparison.h"
#include "worker/trees/download.h"
#include "worker/trees/facts.h"
#include "worker/trees/git_state.h"
#include "worker/trees/merge.h"

#include <string.h>
#include <unistd.h>

#define KEPT_OUTCOME_MAX (256 * KIB)

static int require_root(const struct view *view, const struct capture *capture, struct error *err)
{
    return capture->root < 0 ? fail(err, "file_not_found", "The scope has no folder %s.", view->order->root)
                             : 0;
}

static int snapshot(struct view *view, json_t *result, struct error *err)
{
    AUTO_CAPTURE struct capture capture = CAPTURE_EMPTY;
    if (view_mount(view, err) || capture_take(view, true, &capture, err) ||
        require_root(view, &capture, err) ||
        (view->order->strict && facts_check_strict(view->order, &capture, err)) ||
        git_state_apply(&capture.git, &capture.manifest, err))
        return -1;
    json_auto_t *facts = facts_of(view->order, &capture), *record = capture_store(view, &capture, facts, err);
    return record ? json_object_update(result, record) : -1;
}

/* The fork's part of a merge. */
static int capture_fork(struct view *view, struct error *err)
{
    AUTO_CAPTURE struct capture capture = CAPTURE_EMPTY;
    if (view_mount(view, err) || capture_take(view, false, &capture, err) ||
        require_root(view, &capture, err))
        return -1;
    json_auto_t *answer = capture_store(view, &capture, NULL, err);
    return answer ? 0 : -1;
}

static int compare(struct view *view, json_t *result, struct error *err)
{
    AUTO_CAPTURE struct capture capture = CAPTURE_EMPTY;
    AUTO_MANIFEST struct manifest base = {0};
    if (download_manifest(view->job, view->order->tree, &base, err) || view_mount(view, err) ||
        capture_take(view, false, &capture, err))
        return -1;
    return comparison_answer(view->job, view->order, &base, &capture, result, err);
}

static int fill_draft(struct view *view, struct checkout checkout, struct error *err)
{
    AUTO_CLOSE int root = beneath_root(view->job, view->workspace, view->order->root, true, err);
    checkout.root = root;
    return root < 0 ? -1 : checkout_apply(&checkout, err);
}

/* The database refuses if the job has been given up, since a repeat of the call may have taken its place. */
static int commit(struct view *view, struct error *err)
{
    json_auto_t *allowed = tree_job_ask(view->job, "applying", NULL, NULL, 0, err);
    return allowed ? view_commit(view, err) : -1;
}

/* The outcome is kept for a repeat of the call, without a list of changes that is too long for that. */
static json_t *report_applied(struct tree_job *job, json_t *result, struct error *err)
{
    json_t *outcome = json_copy(result);
    if (json_dumpb(outcome, NULL, 0, JSON_COMPACT) > KEPT_OUTCOME_MAX)
        json_object_update_new(outcome, json_pack("{s:[],s:b}", "items", "truncated", true));
    return tree_job_ask(job, "applied", json_pack("{s:o}", "outcome", outcome), NULL, 0, err);
}

/* view_commit switches from the old tree to the new in one step. What follows only tidies up, so its failure
 * is ignored. */
static int rewrite(struct view *view, const struct checkout *checkout, bool drafted, json_t *result,
                   struct error *err)
{
    struct tree_job *job = view->job;
    const char *root = view->order->root;
    struct error ignored;
    bool needed = drafted || checkout_is_needed(checkout);
    bool failed = needed && ((!drafted && view_draft(view, false, err)) || fill_draft(view, *checkout, err) ||
                             commit(view, err));
    json_auto_t *noted = failed ? NULL : report_applied(job, result, err);
    if (!failed && !noted)
        fail(err, err->code, "The workspace was changed, but that could not be recorded. %s", err->detail);
    if (needed && !view_settle(view, &ignored) && !failed) {
        AUTO_CLOSE int folder = beneath_root(job, view->workspace, root, false, &ignored);
        if (folder >= 0)
            cache_seed(job, capture_cache_path(root), root, folder, checkout->wanted, NULL);
    }
    return noted ? 0 : -1;
}

static void close_root(struct capture *capture)
{
    if (capture->root >= 0)
        close(TAKE_FD(capture->root));
}

static int restore(struct view *view, json_t *result, struct error *err)
{
    const struct tree_order *order = view->order;
    AUTO_CAPTURE struct capture current = CAPTURE_EMPTY;
    AUTO_MANIFEST struct manifest wanted = {0};
    if (download_manifest(view->job, order->tree, &wanted, err) || view_mount(view, err))
        return -1;
    /* A workspace that is too large to capture is replaced whole, starting from a blank draft. */
    bool unread = capture_take(view, false, &current, err);
    if (unread) {
        capture_clear(&current);
        if (strcmp(err->code, "too_large") != 0 || strcmp(order->root, WORKSPACE) != 0 ||
            view_draft(view, true, err) || capture_take(view, false, &current, err))
            return -1;
    }
    close_root(&current);
    json_object_set_new(result, "scope_id", json_string(order->scope_id));
    json_object_set_new(result, "snapshot_id", json_string(order->snapshot_id));
    return rewrite(view,
                   &(struct checkout){view->job, -1, &current.manifest, &wanted, order->tree, NULL, false},
                   unread, result, err);
}

static int merge(struct view *view, json_t *result, struct error *err)
{
    struct tree_job *job = view->job;
    AUTO_CAPTURE struct capture ours = CAPTURE_EMPTY;
    AUTO_MERGE struct merge merged = {0};
    json_auto_t *trees = tree_job_ask(job, "merge_trees", NULL, NULL, 0, err);
    const char *theirs = json_str(trees, "theirs");
    if (!trees || view_mount(view, err) || capture_take(view, false, &ours, err) ||
        merge_trees(job, json_str(trees, "base"), &ours, theirs, &merged, err))
        return -1;
    if (json_object_size(merged.conflicts)) {
        merge_tell_conflicts(&merged, result);
        return 0;
    }
    close_root(&ours);
    changes_list(&ours.manifest, &merged.result, result);
    json_object_set_new(result, "dry_run", json_boolean(view->order->dry_run));
    if (view->order->dry_run)
        return 0;
    return rewrite(view,
                   &(struct checkout){job, -1, &ours.manifest, &merged.result, theirs, &merged.made, false},
                   false, result, err);
}

int operation_run(struct view *view, json_t *result, struct error *err)
{
    switch (view->order->kind) {
    case TREE_SNAPSHOT:
        return snapshot(view, result, err);
    case TREE_CAPTURE:
        return capture_fork(view, err);
    case TREE_CHANGES:
        return compare(view, result, err);
    case TREE_RESTORE:
        return restore(view, result, err);
    case TREE_MERGE:
        return merge(view, result, err);
    }
    abort();
}
