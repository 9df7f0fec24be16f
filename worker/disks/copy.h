/* This worker's copies of disks, while anything is using them or has yet to save them. */
#pragma once

#include "paddock/base/id.h"
#include "paddock/base/memory.h"
#include "worker/disks/disk.h"

#define COPY_PATH(copy) DISK_PATH((copy)->kind, (copy)->id)

struct copy {
    int references;
    char id[ID_SIZE], tenant_id[ID_SIZE]; /* the tenant is empty until it is known */
    const char *kind;                     /* "disks" or "memories" */
    TAILQ_HEAD(, copy_user) users;        /* see sandbox/custody.h */
    bool open;                            /* the database knows that it may be written to */
    bool asking;                          /* a request that decides `open` is under way; only one may be */
    int holds;                            /* jobs that have it to themselves */
    unsigned long confirmed;              /* the number of the last question that was answered, or 0 */
    json_t *fetch;                        /* from that answer, if the file must be made first */
    double used_at;                       /* when a call last got to write to it */
};

/* A reference, to be released. NULL if the id or the kind would not be safe in a path. */
struct copy *copy_get(const char *kind, const char *id, const char *tenant_id);
struct copy *copy_keep(struct copy *copy);
/* Takes NULL. */
void copy_release(struct copy *copy);
/* Its file was replaced or removed, so nothing that was known of it holds. */
void copy_reset(struct copy *copy);
bool copy_has_file(const struct copy *copy);
/* Adds `has_file` and `stamp` to `members`, and gives that. */
json_t *copy_describe_file(const struct copy *copy, json_t *members);
/* The head of a request about it to /internal/snapshot. Takes `members`. */
json_t *copy_request(const struct copy *copy, const char *op, json_t *members);
