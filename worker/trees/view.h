/* A job's view of a scope's workspace. The job mounts the scope's disk itself, in a mount namespace of its
 * own, so it sees the same whether the sandbox runs or not, and with ids as the sandbox sees them.
 *
 * To rewrite the workspace it changes a draft beside it, made of hard links, and exchanges the two. */
#pragma once

#include "paddock/base/file.h"
#include "worker/trees/tree_order.h"
#include "worker/uplink/tree_job.h"

#define VIEW "/run/paddock/view"
#define VIEW_DISK VIEW "/disk"
#define VIEW_JAIL VIEW "/jail" /* has nothing but workspace/, read-only */
#define VIEW_EMPTY VIEW "/empty"
#define VIEW_DRAFT_NAME "workspace-draft"
#define VIEW_OVERLAY_WORK_NAME "workspace-work"

#define AUTO_VIEW __attribute__((cleanup(view_close)))

/* How a view keeps the scope's sandbox away from the workspace. */
struct view_guard {
    int (*hold)(void *arg, struct error *err);
    void (*release)(void *arg);
    void (*on_rewriting)(int device); /* the view has mounted this loop device, to rewrite the workspace */
    void *arg;
};

struct view {
    const struct view_guard *guard;
    struct tree_job *job;
    const struct tree_order *order;
    int workspace;       /* the folder; after view_draft, the draft */
    char base[PATH_MAX]; /* as base_fetch gives it; empty unless the scope is a fork */
};

/* Enters a mount namespace, and mounts a disk there at VIEW_DISK. Gives its device, as disk_mount does. */
MUST_CHECK int view_mount_disk(const char *path, json_int_t size_mb, bool shared, struct error *err);

/* Fetches the base, if there is one. Nothing is mounted yet. */
MUST_CHECK int view_prepare(struct view *view, struct tree_job *job, const struct tree_order *order,
                            const struct view_guard *guard, struct error *err);
/* Holds the sandbox. For an order that rewrites the workspace, it waits until nothing else has the disk. */
MUST_CHECK int view_mount(struct view *view, struct error *err);
/* Writes out all that is dirty on the disk at VIEW_DISK. */
MUST_CHECK int view_sync(struct error *err);
/* Begins a draft that equals the workspace or, if `blank`, the scope's first state. A file in it must be
 * replaced, never changed: it is the workspace's file too. */
MUST_CHECK int view_draft(struct view *view, bool blank, struct error *err);
/* Makes the draft the workspace, atomically and durably. */
MUST_CHECK int view_commit(struct view *view, struct error *err);
/* Removes what is left beside the workspace, and shows the workspace again. */
MUST_CHECK int view_settle(struct view *view, struct error *err);
/* Unmounts the disk, of which nothing may be open any more, and gives the sandbox back. */
void view_release(struct view *view);
void view_close(struct view *view);
