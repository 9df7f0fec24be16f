#include "paddock/net/lookup.h"

#include "paddock/base/loop.h"
#include "paddock/base/map.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/net/name_cache.h"

#define CARES_NO_DEPRECATED /* what replaces these calls is not in Debian 12 */
#include <ares.h>
#include <arpa/nameser.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define FIRST_TRY_MILLISECONDS 1500 /* c-ares doubles it for each later try */
#define TRIES 3
#define UDP_ANSWER_MAX 1232 /* what fits in any IPv6 packet. A larger answer comes over TCP */
#define RECORD_SIZE_MIN 15  /* of an address in an answer */
/* c-ares walks all its queries to find the next timeout, and spins for ever once their 65,536 ids are taken.
 */
#define LOOKUPS_MAX 4096
#define FEW_LOOKUPS 8

struct asker {
    char *name;
    size_t under_way;
};

struct query {
    struct lookup *lookup;
    int type;
    bool repeated;
};

struct lookup {
    char *name;
    struct asker *asker; /* while it is under way */
    struct query queries[2];
    int unanswered; /* c-ares cannot withdraw one query, so a cancelled lookup waits for these */
    struct address *addresses;
    size_t count;
    int seconds; /* the least time to live */
    bool failed;
    struct timer *end;
    void (*done)(void *arg, const struct lookup_answer *answer); /* NULL once cancelled */
    void *arg;
};

struct watch {
    LIST_ENTRY(watch) link;
    struct event *event;
};

static ares_channel channel;
static LIST_HEAD(, watch) watches;
static struct timer *timeout;
static size_t under_way; /* lookups that have a query in c-ares */
static struct map askers;

static struct asker *charge(const char *name)
{
    struct asker *asker = map_get(&askers, name);
    if (!asker) {
        asker = xcalloc(sizeof *asker);
        asker->name = xstrdup(name);
        map_put(&askers, asker->name, asker);
    }
    asker->under_way++;
    under_way++;
    return asker;
}

static void discharge(struct asker *asker)
{
    under_way--;
    if (--asker->under_way)
        return;
    map_remove(&askers, asker->name);
    free(asker->name);
    free(asker);
}

static void set_timeout(void)
{
    struct timeval left;
    if (ares_timeout(channel, NULL, &left))
        timer_set(timeout, (double)left.tv_sec + (double)left.tv_usec / 1e6 + 0.001);
}

static void on_ready(int fd, short what, void *arg)
{
    ares_process_fd(channel, what & EV_READ ? fd : ARES_SOCKET_BAD, what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    set_timeout();
}

static void on_timeout(void *arg)
{
    on_ready(ARES_SOCKET_BAD, 0, NULL);
}

static void watch_socket(void *arg, ares_socket_t fd, int readable, int writable)
{
    struct watch *watch;
    LIST_FOREACH (watch, &watches, link)
        if (event_get_fd(watch->event) == fd)
            break;
    if (watch) {
        LIST_REMOVE(watch, link);
        event_free(watch->event);
        free(watch);
    }
    if (!readable && !writable)
        return;
    int kinds = EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0);
    watch = xcalloc(sizeof *watch);
    watch->event = must(event_new(loop, fd, (short)kinds, on_ready, NULL));
    event_add(watch->event, NULL);
    LIST_INSERT_HEAD(&watches, watch, link);
}

static void lookup_free(struct lookup *lookup)
{
    timer_free(lookup->end);
    free(lookup->addresses);
    free(lookup->name);
    free(lookup);
}

static void on_end(void *arg)
{
    struct lookup *lookup = arg;
    lookup->done(lookup->arg, &(struct lookup_answer){lookup->addresses, lookup->count, lookup->failed});
    lookup_free(lookup);
}

static void add_address(struct lookup *lookup, int family, const void *bytes, int seconds)
{
    struct address *address = &lookup->addresses[lookup->count++];
    *address = (struct address){.family = family};
    memcpy(address->bytes, bytes, family == AF_INET ? 4 : 16);
    lookup->seconds = MIN(lookup->seconds, seconds);
}

/* There is room for as many addresses as the answer can hold, so that none escapes being checked. */
static int take_addresses(struct lookup *lookup, int type, const unsigned char *answer, int size)
{
    int count = size / RECORD_SIZE_MIN + 1;
    AUTO_FREE struct ares_addrttl *fours = xcalloc(count * sizeof *fours);
    AUTO_FREE struct ares_addr6ttl *sixes = xcalloc(count * sizeof *sixes);
    lookup->addresses =
        must(reallocarray(lookup->addresses, lookup->count + count, sizeof *lookup->addresses));
    int status = type == ns_t_a ? ares_parse_a_reply(answer, size, NULL, fours, &count)
                                : ares_parse_aaaa_reply(answer, size, NULL, sixes, &count);
    for (int i = 0; status == ARES_SUCCESS && i < count; i++) {
        if (type == ns_t_a)
            add_address(lookup, AF_INET, &fours[i].ipaddr, fours[i].ttl);
        else
            add_address(lookup, AF_INET6, &sixes[i].ip6addr, sixes[i].ttl);
    }
    return status;
}

static void on_answer(void *arg, int status, int timeouts, unsigned char *answer, int size)
{
    struct query *query = arg;
    struct lookup *lookup = query->lookup;
    /* When a name server does not know EDNS, c-ares 1.18 stops using it, and repeats only the first of the
     * queries that are under way. */
    if (status == ARES_EFORMERR && !query->repeated) {
        query->repeated = true;
        ares_query(channel, lookup->name, ns_c_in, query->type, on_answer, query);
        return;
    }
    if (status == ARES_SUCCESS)
        status = take_addresses(lookup, query->type, answer, size);
    lookup->failed |= status != ARES_SUCCESS && status != ARES_ENOTFOUND && status != ARES_ENODATA;
    if (--lookup->unanswered)
        return;
    discharge(TAKE(lookup->asker));
    if (!lookup->failed)
        name_cache_put(lookup->name, lookup->addresses, lookup->count, lookup->seconds, loop_now());
    if (lookup->done)
        timer_set(lookup->end, 0);
    else
        lookup_free(lookup);
}

struct lookup *lookup_start(const char *name, const char *asker,
                            void (*done)(void *arg, const struct lookup_answer *answer), void *arg)
{
    struct lookup *lookup = xcalloc(sizeof *lookup);
    *lookup = (struct lookup){
        .name = xstrdup(name),
        .queries = {{.lookup = lookup, .type = ns_t_a}, {.lookup = lookup, .type = ns_t_aaaa}},
        .seconds = INT_MAX,
        .end = timer_new(on_end, lookup),
        .done = done,
        .arg = arg};
    lookup->addresses = name_cache_get(name, &lookup->count, loop_now());
    lookup->failed = !lookup->addresses && under_way == LOOKUPS_MAX;
    if (lookup->addresses || lookup->failed) {
        timer_set(lookup->end, 0);
        return lookup;
    }
    lookup->asker = charge(asker);
    lookup->unanswered = COUNT(lookup->queries);
    for (size_t i = 0; i < COUNT(lookup->queries); i++)
        ares_query(channel, name, ns_c_in, lookup->queries[i].type, on_answer, &lookup->queries[i]);
    set_timeout();
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    if (lookup && lookup->unanswered)
        lookup->done = NULL;
    else if (lookup)
        lookup_free(lookup);
}

bool lookup_has_room(const char *asker)
{
    const struct asker *known = map_get(&askers, asker);
    return under_way < LOOKUPS_MAX / 2 || !known || known->under_way < FEW_LOOKUPS;
}

static int use_nameservers(const json_t *nameservers, struct error *err)
{
    size_t count = json_array_size(nameservers);
    AUTO_FREE struct ares_addr_port_node *servers = xcalloc(count * sizeof *servers);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *copy = xstrdup(json_string_value(json_array_get(nameservers, i)));
        char *text = options_trim(copy);
        struct address address;
        int port = NS_DEFAULTPORT;
        if (*text == '[' && text[strlen(text) - 1] == ']')
            *strrchr(++text, ']') = '\0';
        if (!address_parse(text, &address) && !address_parse_endpoint(text, &address, &port))
            return fail(err, "invalid_request", "--nameserver %s: give an IP address, with an optional :PORT",
                        json_string_value(json_array_get(nameservers, i)));
        servers[i] = (struct ares_addr_port_node){.next = i + 1 < count ? &servers[i + 1] : NULL,
                                                  .family = address.family,
                                                  .udp_port = port,
                                                  .tcp_port = port};
        memcpy(&servers[i].addr, address.bytes, sizeof address.bytes);
    }
    int status = ares_set_servers_ports(channel, servers);
    return status ? fail(err, "internal", "use the name servers: %s", ares_strerror(status)) : 0;
}

int lookup_open(const json_t *nameservers, const char *resolv_conf, struct error *err)
{
    if (!json_array_size(nameservers) && resolv_conf && access(resolv_conf, R_OK) < 0)
        return fail_errno(err, "--resolv-conf %s", resolv_conf);
    /* Without a file or a server in it, c-ares falls back to 127.0.0.1, as the C library does. */
    struct ares_options options = {.flags = ARES_FLAG_EDNS | ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
                                   .timeout = FIRST_TRY_MILLISECONDS,
                                   .tries = TRIES,
                                   .ednspsz = UDP_ANSWER_MAX,
                                   .sock_state_cb = watch_socket,
                                   .resolvconf_path =
                                       (char *)(resolv_conf ? resolv_conf : "/etc/resolv.conf")};
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_EDNSPSZ |
                ARES_OPT_SOCK_STATE_CB | ARES_OPT_RESOLVCONF;
#ifdef ARES_OPT_QUERY_CACHE
    given |= ARES_OPT_QUERY_CACHE; /* with a time of 0: newer releases' own cache has no limit on its size */
#endif
    int status = ares_init_options(&channel, &options, given);
    if (status)
        return fail(err, "internal", "set up the resolver: %s", ares_strerror(status));
    timeout = timer_new(on_timeout, NULL);
    return json_array_size(nameservers) ? use_nameservers(nameservers, err) : 0;
}

void lookup_close(void)
{
    if (channel)
        ares_destroy(TAKE(channel));
    timer_free(TAKE(timeout));
    name_cache_clear();
}
