/* What holds for every link that a program dials or accepts. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* A link that is idle this long is probed, and ends after three probes that far apart go unanswered. */
#define LINK_PROBE_SECONDS 7

/* The operator's waiver of TLS off loopback. */
extern bool link_allows_plaintext;

/* Whether the URL is https://, or names this host's loopback, or the waiver was given. */
bool link_may_dial(const char *url);
/* The same for every host of a libpq URL, which must otherwise ask for a verified certificate. */
MUST_CHECK int link_check_database(const char *url, struct error *err);
/* Small writes leave at once, and a peer that vanishes is noticed. */
void link_tune(int fd);
