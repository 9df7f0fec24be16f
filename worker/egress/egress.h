/* The egress proxy: a sandbox's only way out. This is all that the rest of the worker sees of it. */
#pragma once

#include "paddock/base/error.h"
#include "worker/egress/notice.h"
#include "worker/egress/policy.h"

#include <event2/bufferevent.h>
#include <stdbool.h>

/* After loop_open, with `settings` filled in. */
MUST_CHECK int egress_open(void (*on_notice)(const struct egress_notice *notice), struct error *err);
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

/* Takes a connection from the guest, made with BEV_OPT_CLOSE_ON_FREE. Its first frame has been removed; what
 * follows in its input is the client's. `command_id` is NULL unless it names a command of this scope. */
void egress_accept(struct egress *egress, struct bufferevent *guest, const char *command_id,
                   bool interactive);

/* A new object of the variables that point a command at the proxy. They go over the image's variables and
 * under the scope's. */
json_t *egress_variables(const struct policy *policy);
