/* The bases of forks, and of scopes that start from a template: each a tree unpacked once on this worker, in
 * STATE_DIR/bases, and never changed. */
#pragma once

#include "paddock/base/file.h"
#include "worker/uplink/tree_job.h"

/* In a base's folder. */
#define BASE_LAYERS "layers" /* laid out as a disk is. A snapshot's has only the workspace */
#define BASE_CACHE "cache"
/* No index or metacopy: they would tie a fork's disk to this copy of its base. */
#define BASE_OVERLAY_OPTIONS "index=off,metacopy=off,redirect_dir=on,xino=on"

/* Unpacks the tree unless it is here already, and gives its folder. Blocks: call it in a job. */
MUST_CHECK int base_fetch(struct tree_job *job, const char *tree, char folder[PATH_MAX], struct error *err);
/* Whether the tree is here whole, for this user. If so, it stays as long as one that was just fetched. */
bool base_keep(const char *tree, uid_t uid, gid_t gid);
/* The trees that are here whole, as a new array. */
json_t *base_list_fetched(void);
/* The most room that a tree of so many entries and bytes takes. */
off_t base_room(uint64_t entries, uint64_t bytes);
/* The room that a tenant's bases take. */
off_t base_holdings(const char *tenant_id);

/* Removes, from time to time, the bases that no scope needs. `on_unused` hears of each first. */
void base_open(void (*on_unused)(const char *tree));
/* Call it after job_close. */
void base_close(void);
