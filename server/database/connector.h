/* Makes a connection to PostgreSQL without blocking. It tries each address of each host in the URL until one
 * takes writes, starting with the one that last did. */
#pragma once

#include <libpq-fe.h>

struct connector;

/* It takes the connection. Without one, `why` gives each address's reason. */
typedef void connector_done(void *arg, PGconn *handle, const char *why);

/* The URL must have passed database_url_check. */
struct connector *connector_new(const char *url, connector_done *done, void *arg);
/* After this many seconds, goes once through the hosts, and calls `done`. */
void connector_start(struct connector *connector, double pause);
void connector_free(struct connector *connector);
