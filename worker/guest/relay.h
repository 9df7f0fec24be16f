/* The sandbox's end of the proxy: relays 127.0.0.1:3128 to the worker. */
#pragma once

#include "paddock/base/error.h"

/* Call once, after loop_open and before any command starts. */
MUST_CHECK int proxy_relay_open(struct error *err);
