/* The egress proxy: a sandbox's only way out. This is all that the rest of the worker sees of it. */
#pragma once

#include "paddock/base/error.h"
#include "worker/egress/policy.h"

#include <event2/bufferevent.h>
#include <stdbool.h>

struct egress_settings {
    json_t *pins, *blocks, *nameservers;
    const char *resolv_conf;
};
extern struct egress_settings egress_settings;

/* Entries for the worker's table of options. */
// clang-format off
#define EGRESS_OPTIONS \
    {"pin", "PADDOCK_PINS", "NAME=ADDRESS:PORT[@TENANT[+TENANT]...]", \
     "send allowed connections for NAME to this address", .list = &egress_settings.pins}, \
    {"block", "PADDOCK_BLOCKS", "CIDR", \
     "public addresses that no sandbox may reach, such as the fleet's own", .list = &egress_settings.blocks}, \
    {"nameserver", "PADDOCK_NAMESERVERS", "ADDRESS[:PORT]", \
     "resolve sandboxes' names here, in place of resolv.conf", .list = &egress_settings.nameservers}, \
    {"resolv-conf", "PADDOCK_RESOLV_CONF", "FILE", \
     "where to find name servers", .text = &egress_settings.resolv_conf}
// clang-format on

/* After loop_open and options_parse. */
MUST_CHECK int egress_open(struct error *err);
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
