/* The sandbox's way out: relays 127.0.0.1:3128, and connections to the addresses that its DNS gives, to the
 * worker's proxy. */
#pragma once

#include "paddock/base/error.h"

/* Call once, after loop_open and before any command starts. `captured_by` is the setting `capture`. */
MUST_CHECK int proxy_relay_open(const char *captured_by, struct error *err);
