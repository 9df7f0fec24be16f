/* What the proxy asks of the worker, which alone talks to servers. */
#pragma once

#include "paddock/protocol/conduit.h"
#include "worker/network/notice.h"
#include "worker/uplink/report.h"

/* A server's answer to an ask. The policy that came with it has been applied. */
struct parent_answer {
    enum { ANSWER_NONE, ANSWER_ALLOWED, ANSWER_PENDING, ANSWER_ONCE, ANSWER_DENIED } outcome;
    const char *reason;      /* of a denial; a static code */
    const char *approval_id; /* NULL, or valid; a pending one has it */
    json_int_t revision;     /* of that policy */
};

/* Borrows the conduit. */
void parent_open(struct conduit *conduit);

/* As report_add. */
void parent_report(const struct report *report);
/* Takes `question`. `done` is called once, on a later turn of the loop. */
void parent_ask(json_t *question, void (*done)(void *arg, const struct parent_answer *answer), void *arg);
/* Has the worker check a guest's claim, which may be NULL. `done` is called on a later turn of the loop, with
 * NULL unless the claim names a command of the scope. */
struct parent_call *parent_vouch(const char *scope_id, const char *claimed_id,
                                 void (*done)(void *arg, const char *command_id, bool interactive),
                                 void *arg);
/* Takes NULL. */
void parent_cancel(struct parent_call *vouch);
void parent_tell(const struct egress_notice *notice);

/* The worker's reply to any of these. */
MUST_CHECK int parent_take_reply(const json_t *reply, struct error *err);
