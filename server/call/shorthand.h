/* Short ways to write network rules, which validation expands. What is stored is always the long form. */
#pragma once

#include "paddock/base/error.h"

/* Replaces each "@NAME" in a list of host rules with the hosts of that ready-made set. */
MUST_CHECK int shorthand_expand_sets(json_t *rules, struct error *err);

/* A request rule as a new object, from "EFFECT [METHOD,...] HOST [/PATH]". The path may also follow the host
 * directly. Its members are still to be validated. */
json_t *shorthand_parse_request_rule(const char *line, struct error *err);
