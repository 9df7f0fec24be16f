#include "paddock/net/database_host.h"

#include "paddock/base/memory.h"
#include "paddock/net/database_url.h"

#include <string.h>

static size_t count_items(const char *list)
{
    size_t count = *list != '\0';
    for (; (list = strchr(list, ',')); list++)
        count++;
    return count;
}

/* Copies the first item of a list. The list moves on, unless that was its last. False if it does not fit. */
static bool take_item(const char **list, char *item, size_t size)
{
    size_t length = strcspn(*list, ",");
    snprintf(item, size, "%.*s", (int)length, *list);
    if ((*list)[length])
        *list += length + 1;
    return length < size;
}

int database_host_list(const PQconninfoOption *options, struct database_hosts *hosts, struct error *err)
{
    const char *names = database_url_option(options, "host"), *ports = database_url_option(options, "port");
    const char *addresses = database_url_option(options, "hostaddr");
    size_t count = count_items(*addresses ? addresses : names);
    hosts->count = count ? count : 1;
    if (count > DATABASE_HOSTS_MAX)
        return fail(err, "invalid_request", "the database's URL may have at most %d hosts",
                    DATABASE_HOSTS_MAX);
    if ((*names && count_items(names) != count) || (count_items(ports) > 1 && count_items(ports) != count))
        return fail(err, "invalid_request",
                    "the database's URL must have as many hosts as addresses and ports");
    for (struct database_host *host = hosts->items; host < hosts->items + hosts->count; host++)
        if (!take_item(&names, host->name, sizeof host->name) ||
            !take_item(&addresses, host->address, sizeof host->address) ||
            !take_item(&ports, host->port, sizeof host->port))
            return fail(err, "invalid_request", "a host or a port in the database's URL is too long");
    return 0;
}

bool database_host_is_known(const struct database_host *host, struct resolver_addresses *addresses)
{
    addresses->count = 1;
    memcpy(addresses->items[0], host->address, sizeof host->address);
    return *host->address || !*host->name || *host->name == '/' || *host->name == '@' ||
           resolver_is_address(host->name);
}

PGconn *database_host_connect(const char *url, const struct database_host *host, const char *address,
                              const char *const *defaults, __typeof__(PQconnectdbParams) *connect)
{
    AUTO_OPTIONS PQconninfoOption *given = must(PQconninfoParse(url, NULL));
    size_t room = 1, count = 0;
    for (const char *const *pair = defaults; *pair; pair += 2)
        room++;
    for (const PQconninfoOption *option = given; option->keyword; option++)
        room++;
    AUTO_FREE const char **keywords = xcalloc(room * sizeof *keywords),
                         **values = xcalloc(room * sizeof *values);
    /* A later value overrides an earlier one, unless it is NULL or empty. */
    for (; *defaults; defaults += 2, count++) {
        keywords[count] = defaults[0];
        values[count] = defaults[1];
    }
    for (const PQconninfoOption *option = given; option->keyword; option++, count++) {
        keywords[count] = option->keyword;
        values[count] = option->val;
        if (!strcmp(option->keyword, "host"))
            values[count] = host->name;
        else if (!strcmp(option->keyword, "hostaddr"))
            values[count] = address;
        else if (!strcmp(option->keyword, "port"))
            values[count] = *host->port ? host->port : option->compiled;
    }
    return must(connect(keywords, values, false));
}

void database_host_note_failure(struct error *err, const char *why)
{
    fail(err, "database_unavailable", "%s%s%.*s", err->detail, *err->detail ? "; " : "",
         (int)strcspn(why, "\n"), why);
}
