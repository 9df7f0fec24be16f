/* Asynchronous DNS and connect. Neither search domains nor /etc/hosts play a part: a name means the same
 * here as it did to the person who allowed it. */
#include "worker/egress/dial.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <errno.h>
#include <event2/dns.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRIED_PER_FAMILY 3
#define CONNECT_SECONDS 4 /* while there is another address to try */
#define LAST_CONNECT_SECONDS 15

struct dial {
    LIST_ENTRY(dial) link;
    void (*done)(void *arg, const struct dial_result *result); /* NULL once cancelled */
    void *arg;
    int port;
    int lookups; /* still unanswered; they cannot be withdrawn safely, so the dial waits for them */
    bool dns_failed;
    struct address addresses[2 * TRIED_PER_FAMILY];
    size_t count, tried;
    struct timer *start;
    struct event *connecting;
    struct dial_result result;
};

static struct evdns_base *resolver;
static LIST_HEAD(, dial) dials;

static void abandon_attempt(struct dial *dial)
{
    if (dial->connecting)
        event_free(TAKE(dial->connecting));
    if (dial->result.fd >= 0)
        close(TAKE_FD(dial->result.fd));
}

static void dial_free(struct dial *dial)
{
    abandon_attempt(dial);
    timer_free(dial->start);
    LIST_REMOVE(dial, link);
    free(dial);
}

static void finish(struct dial *dial, const char *reason)
{
    struct dial ended = *dial;
    ended.result.reason = reason;
    dial->result.fd = -1;
    dial_free(dial);
    ended.done(ended.arg, &ended.result);
}

static void on_connect(int fd, short what, void *arg)
{
    struct dial *dial = arg;
    int problem = 0;
    socklen_t size = sizeof problem;
    if ((what & EV_WRITE) && getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &size) == 0 && problem == 0) {
        finish(dial, NULL);
        return;
    }
    abandon_attempt(dial);
    timer_set(dial->start, 0);
}

static bool attempt(struct dial *dial, const struct address *address)
{
    address_print(address, dial->result.address);
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(address, dial->port, &peer);
    AUTO_CLOSE int fd = socket(address->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS))
        return false;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    struct timeval patience = {dial->tried < dial->count ? CONNECT_SECONDS : LAST_CONNECT_SECONDS, 0};
    dial->connecting = must(event_new(loop, fd, EV_WRITE, on_connect, dial));
    event_add(dial->connecting, &patience);
    dial->result.fd = TAKE_FD(fd);
    return true;
}

static void try_next(void *arg)
{
    struct dial *dial = arg;
    if (dial->result.reason) {
        finish(dial, dial->result.reason);
        return;
    }
    while (dial->tried < dial->count)
        if (attempt(dial, &dial->addresses[dial->tried++]))
            return;
    finish(dial, dial->count ? "connect_failed" : dial->dns_failed ? "dns_failed" : "name_not_found");
}

/* Every answer is checked, even those that will not be tried. IPv4 goes first: it is the likelier to work. */
static void take_answers(struct dial *dial, int family, const uint8_t *answers, size_t count)
{
    size_t width = family == AF_INET ? 4 : 16;
    for (size_t i = 0; i < count && !dial->result.reason; i++) {
        struct address address = {.family = family};
        memcpy(address.bytes, answers + i * width, width);
        dial->result.reason = route_check(&address);
        if (dial->result.reason) {
            address_print(&address, dial->result.address);
        } else if (i < TRIED_PER_FAMILY && dial->count < COUNT(dial->addresses)) {
            size_t at = family == AF_INET ? i : dial->count;
            memmove(&dial->addresses[at + 1], &dial->addresses[at], (dial->count++ - at) * sizeof address);
            dial->addresses[at] = address;
        }
    }
}

static void on_answer(int outcome, char type, int count, int ttl, void *answers, void *arg)
{
    struct dial *dial = arg;
    if (outcome == DNS_ERR_NONE && (type == DNS_IPv4_A || type == DNS_IPv6_AAAA))
        take_answers(dial, type == DNS_IPv4_A ? AF_INET : AF_INET6, answers, (size_t)count);
    else if (outcome != DNS_ERR_NOTEXIST && outcome != DNS_ERR_NODATA)
        dial->dns_failed = true;
    if (--dial->lookups > 0)
        return;
    if (dial->done)
        try_next(dial);
    else
        dial_free(dial);
}

static void resolve(struct dial *dial, const char *host)
{
    const char *dot = strrchr(host, '.');
    if (strcmp(dot ? dot + 1 : host, "localhost") == 0) {
        dial->result.reason = "private_address";
        return;
    }
    if (evdns_base_count_nameservers(resolver) > 0) {
        dial->lookups +=
            evdns_base_resolve_ipv4(resolver, host, DNS_QUERY_NO_SEARCH, on_answer, dial) != NULL;
        dial->lookups +=
            evdns_base_resolve_ipv6(resolver, host, DNS_QUERY_NO_SEARCH, on_answer, dial) != NULL;
    }
    dial->dns_failed = dial->lookups < 2;
}

struct dial *dial_start(const char *host, int port, const struct route_pin *pin,
                        void (*done)(void *arg, const struct dial_result *result), void *arg)
{
    struct dial *dial = xcalloc(sizeof *dial);
    *dial = (struct dial){.done = done, .arg = arg, .port = pin ? pin->port : port, .result.fd = -1};
    dial->start = timer_new(try_next, dial);
    LIST_INSERT_HEAD(&dials, dial, link);
    if (pin)
        dial->addresses[dial->count++] = pin->address;
    else
        resolve(dial, host);
    if (dial->lookups == 0)
        timer_set(dial->start, 0);
    return dial;
}

void dial_cancel(struct dial *dial)
{
    if (dial && dial->lookups > 0)
        dial->done = NULL;
    else if (dial)
        dial_free(dial);
}

/* A failed lookup is its connection's recorded reason; the library's own lines would break the log's format.
 */
static void drop_log_line(int is_warning, const char *line)
{
}

int dial_open(const json_t *nameservers, const char *resolv_conf, struct error *err)
{
    evdns_set_log_fn(drop_log_line);
    resolver = must(evdns_base_new(loop, 0));
    evdns_base_set_option(resolver, "timeout", "3");
    evdns_base_set_option(resolver, "attempts", "3");
    /* Some resolvers do not echo a name's case. */
    evdns_base_set_option(resolver, "randomize-case", "0");
    /* Well above one sandbox's share, so that its slow lookups hold up no other's. */
    evdns_base_set_option(resolver, "max-inflight", "16384");
    size_t i;
    json_t *server;
    json_array_foreach (nameservers, i, server) {
        AUTO_FREE char *text = xstrdup(json_string_value(server));
        if (evdns_base_nameserver_ip_add(resolver, options_trim(text)) != 0)
            return fail(err, "invalid_request",
                        "--nameserver %s: give an IP address, with an optional :PORT, once",
                        json_string_value(server));
    }
    if (json_array_size(nameservers) > 0)
        return 0;
    if (resolv_conf && access(resolv_conf, R_OK) < 0)
        return fail_errno(err, "--resolv-conf %s", resolv_conf);
    /* Without a file or a server in it, this falls back to 127.0.0.1, as the C library does. */
    evdns_base_resolv_conf_parse(resolver, DNS_OPTION_NAMESERVERS,
                                 resolv_conf ? resolv_conf : "/etc/resolv.conf");
    return 0;
}

void dial_close(void)
{
    if (resolver)
        evdns_base_free(TAKE(resolver), 0);
    for (struct dial *dial = LIST_FIRST(&dials), *next; dial; dial = next) {
        next = LIST_NEXT(dial, link);
        dial_free(dial);
    }
}
