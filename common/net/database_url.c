#include "paddock/net/database_url.h"

#include "paddock/base/memory.h"
#include "paddock/net/plaintext.h"

#include <libpq-fe.h>
#include <string.h>

static const char *find(const PQconninfoOption *options, const char *keyword, const char *otherwise)
{
    for (; options && options->keyword; options++)
        if (!strcmp(options->keyword, keyword) && options->val)
            return options->val;
    return otherwise;
}

/* An empty name, a path or an abstract name is a unix socket. */
static bool are_local(const char *hosts)
{
    AUTO_FREE char *copy = xstrdup(hosts);
    for (char *rest = copy, *host; (host = strsep(&rest, ","));)
        if (*host && *host != '/' && *host != '@' && !plaintext_is_loopback(host))
            return false;
    return true;
}

int database_url_check(const char *url, struct error *err)
{
    PQconninfoOption *given = PQconninfoParse(url, NULL), *usual = PQconndefaults();
    const char *addresses = find(given, "hostaddr", find(usual, "hostaddr", ""));
    /* A service's file can name any host. */
    bool local = !find(given, "service", NULL) && are_local(addresses) &&
                 are_local(find(given, "host", find(usual, "host", "")));
    bool verified = !strncmp(find(given, "sslmode", find(usual, "sslmode", "")), "verify-", 7);
    PQconninfoFree(given);
    PQconninfoFree(usual);
    if (local || verified || plaintext_allowed)
        return 0;
    return fail(
        err, "invalid_request",
        "the database is not on loopback: add sslmode=verify-full and sslrootcert=FILE to its URL, or "
        "waive TLS with PADDOCK_ALLOW_PLAINTEXT=1");
}
