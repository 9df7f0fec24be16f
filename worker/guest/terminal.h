/* Pseudo-terminals. These return -1 with errno set. */
#pragma once

#include "paddock/base/error.h"

/* Gives the master, non-blocking. The terminal has a login's settings, and is nobody's controlling one. */
MUST_CHECK int terminal_open(int *slave);
