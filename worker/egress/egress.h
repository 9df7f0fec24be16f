/* The egress proxy, a sandbox's only way out, as the rest of the worker sees it. The proxy itself is another
 * process, with no privileges, which is told of a sandbox at its first connection. */
#pragma once

#include "paddock/base/error.h"
#include "worker/network/notice.h"
#include "worker/network/policy.h"

#include <event2/bufferevent.h>
#include <stdbool.h>

struct egress_events {
    void (*on_notice)(const struct egress_notice *notice);
    /* Checks a guest's claim that a connection is some command's. Gives that id, or NULL. */
    const char *(*attribute)(const char *scope_id, const char *claimed_id, bool *interactive);
};

/* After loop_open, with `settings` filled in. */
MUST_CHECK int egress_open(const struct egress_events *events, struct error *err);
/* After report_open. Reports the connections that the last worker left. */
void egress_start(void);
/* Closes every connection, and reports it. Call it before report_close. */
void egress_stop(void);
/* After every egress_free and http_client_close, before loop_close. */
void egress_close(void);
/* Call after each sync that succeeded, once its policies are applied. Without it for 30 s, grants lapse. */
void egress_server_seen(void);

/* The proxy of one sandbox. It refuses everything until it has a policy. */
struct egress;
struct egress *egress_new(const char *scope_id);
/* Closes its connections and reports them. Takes NULL. */
void egress_free(struct egress *egress);

/* Keeps a reference of its own; a policy with a lower revision is ignored. Pass NULL for one that did not
 * parse: it may have taken something away, so nothing is allowed until a well-formed one comes. */
void egress_set_policy(struct egress *egress, struct policy *policy);
/* Tells the database of this revision, once the proxy has applied all that was set. */
void egress_report_revision(struct egress *egress, json_int_t revision);

/* Takes a connection from the guest, made with BEV_OPT_CLOSE_ON_FREE. Its first frame has been removed; what
 * follows in its input is the client's. `command_id` is NULL unless it names a command of this scope. */
void egress_accept(struct egress *egress, struct bufferevent *guest, const char *command_id,
                   bool interactive);
/* Takes a socket that listens in the sandbox, and the guest's connection that asked for it. */
void egress_listen(struct egress *egress, int listener, struct bufferevent *guest);
/* Passes on the notices that are on their way, so that none comes after its command's end. */
void egress_catch_up(const struct egress *egress);
