/* Streams to ports, where the worker cannot reach the sandbox's network itself. */
#pragma once

#include "paddock/base/error.h"

/* Dials the worker back for this call, and joins it to the port that its request names. */
MUST_CHECK int port_serve(json_int_t call, struct error *err);
