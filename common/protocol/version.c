#include "paddock/protocol/version.h"

#include <limits.h>
#include <stdlib.h>

int protocol_parse(const char *value)
{
    char *end = NULL;
    long version = value ? strtol(value, &end, 10) : 0;
    return version > 0 && version <= INT_MAX && !*end ? (int)version : 1;
}

bool protocol_differs(int version)
{
    return version && version != PROTOCOL_VERSION;
}

int protocol_mismatch(struct error *err, const char *us, const char *peer, int peer_version)
{
    return fail(
        err, "worker_unavailable",
        "Protocol versions differ: %s speaks version %d, and %s version %d. The operator must upgrade "
        "%s; work goes on once they match.",
        us, PROTOCOL_VERSION, peer, peer_version, peer_version < PROTOCOL_VERSION ? peer : us);
}
