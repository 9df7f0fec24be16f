/* Between processes an error travels as {"error": {"code", "detail"}}. */
#pragma once

#include "paddock/base/error.h"

json_t *error_to_json(const struct error *err);
/* Returns -1 and fills err if the message holds an error, else 0. */
MUST_CHECK int error_from_json(const json_t *message, struct error *err);
