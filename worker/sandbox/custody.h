/* Whether a sandbox may use its disk and its memories now. The database has the last word on that, since the
 * files' home is the store: see server/sql/disks.sql. So before a container starts, or a job mounts the disk,
 * the worker asks whether its copy is the true one, and fetches the checkpoint if not. Before anything can
 * write to a disk that was saved, it has the database open it. */
#pragma once

#include "worker/disks/copy.h"
#include "worker/sandbox/sandbox.h"

enum custody_verdict {
    CUSTODY_READY,
    CUSTODY_WAIT,     /* the sandbox gets another turn */
    CUSTODY_OUTDATED, /* its container has a copy that must be replaced, and so must end */
    CUSTODY_FAILED,
};

struct copy_user {
    TAILQ_ENTRY(copy_user) link;
    struct copy *copy; /* NULL if the sandbox has no such disk, or has not needed it yet */
    struct sandbox *sandbox;
    unsigned long since; /* an answer to an earlier question may not hold for it */
    bool waiting;
    struct error *failure; /* for its next turn */
    struct borrower room;  /* while it fetches */
};

struct custody_events {
    void (*on_opened)(struct copy *copy);
    /* The file is about to be mounted for writing alone, or removed. Whatever else has it must let go. */
    void (*on_needed)(struct copy *copy);
};

void custody_register(const struct custody_events *events);

/* For the sandbox's waiters, before it is launched and before they are served. These may start its job. */
enum custody_verdict custody_for_waiters(struct sandbox *sandbox, struct error *err);
/* For its oldest claim, which uses the scope's disk alone. */
enum custody_verdict custody_for_claim(struct sandbox *sandbox, struct claim *claim, struct error *err);
/* An adopted container has its disks already. */
void custody_adopt(struct sandbox *sandbox);
/* It has just got a blank's disk, which nothing may use until its new name is durable. */
void custody_take_over(struct sandbox *sandbox);
/* Its container is about to be launched or removed. */
void custody_clear_way(struct sandbox *sandbox);
/* Its container is gone, so the next must ask again. */
void custody_doubt(struct sandbox *sandbox);
void custody_leave(struct sandbox *sandbox);

/* Whether something of it could write without asking here first. */
bool custody_could_write(const struct sandbox *sandbox);
/* Keeps all users waiting. Each hold is ended by one custody_let_go. */
void custody_hold(struct copy *copy);
void custody_let_go(struct copy *copy);
/* Ends `asking`. */
void custody_answered(struct copy *copy);
