/* A libpq URL, as the PG* variables and a service file complete it. */
#pragma once

#include "paddock/base/error.h"

#include <libpq-fe.h>

#define AUTO_OPTIONS __attribute__((cleanup(database_url_free_options)))

/* Every setting that a connection would use, but for the password. The caller frees them. */
PQconninfoOption *database_url_options(const char *url);
void database_url_free_options(PQconninfoOption **options);
/* The value of a setting, or "". */
const char *database_url_option(const PQconninfoOption *options, const char *keyword);

/* Fails if the URL, which came from this variable, is NULL or malformed. Also applies the rule of
 * plaintext.h: a host that may be off loopback needs a verified certificate, unless TLS is waived. */
MUST_CHECK int database_url_check(const char *url, const char *variable, struct error *err);
