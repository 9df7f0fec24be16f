/* What the operator told the worker. Read-only once command_line.c has filled it in, and
 * control/identity.c has added the key and the certificate that were not given. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct settings {
    const char *state_dir; /* absolute, and it exists; each module keeps a folder of its own in it */
    json_t *servers;       /* URLs, with no slash at the end */
    const char *key, *enrolment_token, *name;
    const char *listen, *url;
    const char *tls_certificate, *tls_key, *ca_file;
    bool allow_plaintext, reserve_disks;
    const char *runtime, *cgroup, *guest;
    long pool, pool_burst, capacity, save_on_stop;
    json_t *waived;                      /* names of what need not be enforced */
    json_t *pins, *blocks, *nameservers; /* as they were typed; NULL if none was given */
    const char *resolv_conf, *egress_ca_file;
    bool check, stop_sandboxes;
};

extern struct settings settings;
