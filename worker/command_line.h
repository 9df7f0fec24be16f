/* Fills `settings` from the worker's flags and environment, and checks them. */
#pragma once

#include "paddock/base/error.h"

MUST_CHECK int command_line_parse(int argc, char **argv, struct error *err);
void command_line_free(void);
