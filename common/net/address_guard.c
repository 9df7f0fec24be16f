#include "paddock/net/address_guard.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#define OWN_SECONDS 1

struct pin {
    char host[HOST_SIZE];
    struct endpoint to;
    json_t *tenants; /* names or ids; empty for all */
};

static struct pin *pins;
static size_t pin_count;
static struct address_range *blocks;
static size_t block_count;
static struct address_range *own; /* the host's addresses, which can change */
static size_t own_count;
static double own_listed_at;

static int parse_pin(const char *setting, struct pin *pin, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(setting);
    char *rest = copy;
    const char *name = strsep(&rest, "=");
    char *endpoint = strsep(&rest, "@");
    pin->tenants = json_array();
    if (!endpoint || !address_parse_endpoint(options_trim(endpoint), &pin->to.address, &pin->to.port))
        return fail(
            err, "invalid_request",
            "--pin %s: write NAME=ADDRESS:PORT with an IP address, such as mirror.internal=10.0.0.5:443",
            setting);
    if (host_normalize(name, pin->host, err) < 0)
        return fail(err, "invalid_request", "--pin: %s", err->detail);
    while (rest) {
        const char *tenant = options_trim(strsep(&rest, "+"));
        if (!*tenant || json_array_append_new(pin->tenants, json_string(tenant)) < 0)
            return fail(err, "invalid_request", "--pin %s: name the tenants after @, as in @acme+globex",
                        setting);
    }
    return 0;
}

static bool collide(const struct pin *a, const struct pin *b)
{
    if (strcmp(a->host, b->host) != 0)
        return false;
    size_t i;
    json_t *tenant;
    json_array_foreach (a->tenants, i, tenant)
        if (json_lists(b->tenants, json_string_value(tenant)))
            return true;
    return json_array_size(a->tenants) + json_array_size(b->tenants) == 0;
}

int address_guard_open(const json_t *pin_settings, const json_t *block_settings, struct error *err)
{
    pins = xcalloc((json_array_size(pin_settings) + 1) * sizeof *pins);
    blocks = xcalloc((json_array_size(block_settings) + 1) * sizeof *blocks);
    size_t i;
    json_t *setting;
    json_array_foreach (pin_settings, i, setting) {
        if (parse_pin(json_string_value(setting), &pins[pin_count++], err) < 0)
            return -1;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (collide(&pins[earlier], &pins[i]))
                return fail(err, "invalid_request",
                            "--pin: %s is pinned twice; keep one, which serves every port", pins[i].host);
    }
    json_array_foreach (block_settings, i, setting) {
        AUTO_FREE char *text = xstrdup(json_string_value(setting));
        if (!address_parse_range(options_trim(text), &blocks[block_count++]))
            return fail(err, "invalid_request",
                        "--block %s: write an address or a range, such as 203.0.113.0/24",
                        json_string_value(setting));
    }
    return 0;
}

void address_guard_close(void)
{
    free(TAKE(own));
    own_listed_at = 0;
    for (size_t i = 0; i < pin_count; i++)
        json_decref(pins[i].tenants);
    free(TAKE(pins));
    free(TAKE(blocks));
    pin_count = block_count = 0;
}

const struct endpoint *address_guard_find_pin(const char *host, const char *tenant, const char *tenant_id)
{
    const struct endpoint *for_all = NULL;
    for (size_t i = 0; i < pin_count; i++) {
        if (strcmp(pins[i].host, host) != 0)
            continue;
        if (json_lists(pins[i].tenants, tenant) || json_lists(pins[i].tenants, tenant_id))
            return &pins[i].to;
        if (json_array_size(pins[i].tenants) == 0)
            for_all = &pins[i].to;
    }
    return for_all;
}

/* Lists this host's own addresses. That includes a load balancer's address on the loopback interface, since a
 * connection to it from here reaches whatever listens on all of this host's addresses. */
static bool list_own(void)
{
    struct ifaddrs *all;
    size_t count = 0;
    if (getifaddrs(&all))
        return false;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        count++;
    free(own);
    own = xcalloc((count + 1) * sizeof *own);
    own_count = 0;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;
        if (family != AF_INET && family != AF_INET6)
            continue;
        struct address_range *range = &own[own_count++];
        *range = (struct address_range){.base.family = family, .bits = family == AF_INET ? 32 : 128};
        if (family == AF_INET && one->ifa_flags & IFF_LOOPBACK) /* there, the whole prefix is local */
            range->bits = __builtin_popcount(((const struct sockaddr_in *)one->ifa_netmask)->sin_addr.s_addr);
        if (family == AF_INET)
            memcpy(range->base.bytes, &((const struct sockaddr_in *)one->ifa_addr)->sin_addr, 4);
        else
            memcpy(range->base.bytes, &((const struct sockaddr_in6 *)one->ifa_addr)->sin6_addr, 16);
    }
    freeifaddrs(all);
    own_listed_at = loop_now();
    return true;
}

/* A connection to one of this host's own addresses would bypass any firewall in front of it. If the addresses
 * cannot be listed, this answers true. */
static bool is_this_host(const struct address *address)
{
    if (loop_now() > own_listed_at + OWN_SECONDS && !list_own())
        return true;
    return address_in_ranges(address, own, own_count);
}

const char *address_guard_check(const struct address *address)
{
    if (!address_is_public(address))
        return "private_address";
    return address_in_ranges(address, blocks, block_count) || is_this_host(address) ? "blocked_address"
                                                                                    : NULL;
}

const char *address_guard_check_name(const char *host)
{
    const char *dot = strrchr(host, '.');
    return strcmp(dot ? dot + 1 : host, "localhost") == 0 ? "private_address" : NULL;
}

/* IPv4 goes first: it is the likelier to work. */
const char *address_guard_choose(const struct lookup_answer *answer,
                                 struct address chosen[ADDRESS_GUARD_CHOSEN], size_t *count,
                                 struct address *refused)
{
    static const int families[] = {AF_INET, AF_INET6};
    *count = 0;
    for (size_t i = 0; i < answer->count; i++) {
        const char *reason = address_guard_check(&answer->addresses[i]);
        if (reason) {
            *refused = answer->addresses[i];
            return reason;
        }
    }
    for (size_t family = 0; family < COUNT(families); family++) {
        size_t most = *count + ADDRESS_GUARD_CHOSEN / COUNT(families);
        for (size_t i = 0; i < answer->count && *count < most; i++)
            if (answer->addresses[i].family == families[family])
                chosen[(*count)++] = answer->addresses[i];
    }
    return *count ? NULL : answer->failed ? "dns_failed" : "name_not_found";
}
