#include "paddock/net/database_url.h"

#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "paddock/net/plaintext.h"

#include <string.h>

/* Gives the URL's options as libpq would use them. libpq applies a service file and the environment only
 * while it connects. So this starts a connection with an invalid value for the setting `spoiled`, which makes
 * libpq give up after that step, but before it opens a socket or looks up a name. The dummy password keeps it
 * from reading a password file. */
static PQconninfoOption *complete(const char *url, const char *spoiled)
{
    PGconn *handle =
        must(PQconnectStartParams(ARGV("dbname", "password", spoiled), ARGV(url, "unused", "spoiled"), true));
    PQconninfoOption *options = must(PQconninfo(handle));
    PQfinish(handle);
    return options;
}

PQconninfoOption *database_url_options(const char *url)
{
    PQconninfoOption *options = complete(url, "channel_binding");
    AUTO_OPTIONS PQconninfoOption *others = complete(url, "sslmode");
    for (size_t i = 0; options[i].keyword; i++) {
        if (strcmp(options[i].keyword, "channel_binding") != 0)
            continue;
        free(options[i].val);
        options[i].val = TAKE(others[i].val);
    }
    return options;
}

void database_url_free_options(PQconninfoOption **options)
{
    PQconninfoFree(*options);
}

const char *database_url_option(const PQconninfoOption *options, const char *keyword)
{
    for (; options->keyword; options++)
        if (!strcmp(options->keyword, keyword) && options->val)
            return options->val;
    return "";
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

int database_url_check(const char *url, const char *variable, struct error *err)
{
    /* libpq's own complaint about a malformed URL would quote the password. */
    AUTO_OPTIONS PQconninfoOption *given = url ? PQconninfoParse(url, NULL) : NULL;
    if (!given)
        return fail(
            err, "invalid_request",
            "set %s to postgresql://USER:PASSWORD@HOST/DATABASE, with any punctuation in the password "
            "percent-encoded",
            variable);
    AUTO_OPTIONS PQconninfoOption *options = database_url_options(url);
    /* A service's file can change, and name any host. */
    bool local = !*database_url_option(given, "service") &&
                 are_local(database_url_option(options, "hostaddr")) &&
                 are_local(database_url_option(options, "host"));
    bool verified = !strncmp(database_url_option(options, "sslmode"), "verify-", 7);
    if (local || verified || plaintext_allowed)
        return 0;
    return fail(
        err, "invalid_request",
        "the database is not on loopback: add sslmode=verify-full and sslrootcert=FILE to its URL, or "
        "waive TLS with PADDOCK_ALLOW_PLAINTEXT=1");
}
