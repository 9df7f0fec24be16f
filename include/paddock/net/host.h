/* The one normal form of a host name, shared by rules, grants and requests: lower-case ASCII labels
 * (international names as A-labels), with no surrounding space and no trailing dot. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define HOST_SIZE 256
#define HOST_RULE_SIZE 272

/* Fails with "invalid_request" for anything but a name; an IP address is not one. */
MUST_CHECK int host_normalize(const char *name, char out[HOST_SIZE], struct error *err);
/* Whether the text is an IP address, in any spelling that a resolver or a browser would take for one. */
bool host_is_address(const char *name);

/* A rule is `name` or `*.suffix`, with an optional `:port`. */
MUST_CHECK int host_rule_normalize(const char *rule, char out[HOST_RULE_SIZE], struct error *err);
/* Both in normal form. Without a port, an allow rule covers 80 and 443, and a deny rule every port. */
bool host_rule_matches(const char *rule, bool deny, const char *host, int port);

/* The port from 1 to 65535 that these decimal digits spell, or -1. */
int host_parse_port(const char *digits);
