/* The development stack's private PostgreSQL cluster. */
#pragma once

#include "cli/admin/child.h"
#include "cli/admin/port.h"

struct cluster {
    struct child postgres;
    struct port port;
    char *folder;
    char *url;        /* the administrator's, over loopback */
    char *socket_url; /* the same over a unix socket, which is faster */
};

/* The folder of the newest installed server's programs. To be freed. */
char *cluster_find_programs(struct error *err);
/* Makes the cluster in DIR/postgres if it is not there, and starts it, on `port` if that is free. */
MUST_CHECK int cluster_start(struct cluster *cluster, const char *dir, const char *password, const char *port,
                             struct error *err);
void cluster_free(struct cluster *cluster);
