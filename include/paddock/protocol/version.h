/* The version of what servers and workers say to each other. Every request and answer between them names it
 * in a header, and neither side acts on one that names another. See "Versions" in docs/protocols.md. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* Raise it with any change that the other side would have to understand. */
#define PROTOCOL_VERSION 2
#define PROTOCOL_HEADER "Paddock-Protocol"

#define PROTOCOL_QUOTE(text) #text
#define PROTOCOL_DIGITS(number) PROTOCOL_QUOTE(number)
#define PROTOCOL_VERSION_TEXT PROTOCOL_DIGITS(PROTOCOL_VERSION)

/* The version in the header's value. A peer that sends no header (NULL), or no number, speaks 1. */
int protocol_parse(const char *value);
/* Whether a peer's version is known, and is not ours. 0 stands for unknown. */
bool protocol_differs(int version);
/* Fails with "worker_unavailable", naming both versions and the side to upgrade. `us` and `peer` are such as
 * "the server" and "the worker". */
int protocol_mismatch(struct error *err, const char *us, const char *peer, int peer_version);
