/* A server's order for a snapshot job. docs/protocols.md describes the members. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

enum tree_order_kind { TREE_SNAPSHOT, TREE_CAPTURE, TREE_CHANGES, TREE_RESTORE, TREE_MERGE };

/* Which changes are wanted, and in what form. What was not given is NULL, 0 or false. */
struct comparison_order {
    const char *path; /* "" for the whole tree */
    json_t *path_base64, *after;
    json_t *exclude; /* patterns */
    bool gitignore, patch;
    json_int_t fold, limit;
};

/* The strings are borrowed from the message. What its kind does not use is NULL or false. */
struct tree_order {
    enum tree_order_kind kind;
    const char *job_id, *tenant_id, *scope_id, *image;
    const char *root; /* the folder that the tree is of */
    const char *base; /* the tree that a fork's workspace lies over, or NULL */
    json_int_t disk_mb;
    json_int_t stale_generation; /* the database has stopped the sandboxes up to this one by force */
    int seconds;

    bool strict;                                  /* snapshot */
    const char *config_revision, *grant_revision; /* snapshot */
    const char *tree;                             /* changes, restore */
    struct comparison_order comparison;           /* changes */
    const char *snapshot_id;                      /* restore */
    bool dry_run;                                 /* merge */
};

MUST_CHECK int tree_order_parse(const json_t *message, struct tree_order *order, struct error *err);
/* Whether it changes the workspace, and so needs the sandbox stopped. */
bool tree_order_rewrites(const struct tree_order *order);
