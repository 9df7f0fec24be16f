/* The sandbox's name server. */
#pragma once

#include "paddock/base/error.h"

/* Call once, after loop_open and before any command starts. */
MUST_CHECK int dns_open(struct error *err);
