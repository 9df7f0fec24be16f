/* Applies the rule of plaintext.h to a libpq URL, and to the PG* variables that complete it. */
#pragma once

#include "paddock/base/error.h"

/* Fails if a host may be off loopback, unless the URL asks for a verified certificate or TLS is waived. */
MUST_CHECK int database_url_check(const char *url, struct error *err);
