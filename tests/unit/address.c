/* The address guard at the edges of IANA's special-purpose ranges, and the settings that adjust it. */
#include "paddock/base/memory.h"
#include "paddock/net/address_guard.h"
#include "tests/unit/tap.h"

// clang-format off
static const char *const special[] = {
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16",
    "172.16.0.0/12", "192.0.0.0/24", "192.0.0.0/29", "192.0.0.8/32", "192.0.0.9/32", "192.0.0.10/32",
    "192.0.0.170/31", "192.0.2.0/24", "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24", "192.168.0.0/16",
    "192.175.48.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/4", "240.0.0.0/4",
    "255.255.255.255/32",
    "::/128", "::1/128", "::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b:1::/48", "100::/64",
    "100:0:0:1::/64", "2001::/23", "2001::/32", "2001:1::/126", "2001:2::/48", "2001:3::/32", "2001:4:112::/48",
    "2001:10::/28", "2001:20::/28", "2001:30::/28", "2001:db8::/32", "2002::/16", "2620:4f:8000::/48",
    "3fff::/20", "5f00::/16", "fc00::/7", "fe80::/10", "fec0::/10", "ff00::/8",
};
static const char *const neighbours[] = {
    "1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "126.255.255.255", "128.0.0.0",
    "168.63.129.15", "168.63.129.17", "169.253.255.255", "169.255.0.0", "172.15.255.255", "172.32.0.0",
    "191.255.255.255", "192.0.1.0", "192.0.1.255", "192.0.3.0", "192.31.195.255", "192.31.197.0",
    "192.52.192.255", "192.52.194.0", "192.88.98.255", "192.88.100.0", "192.167.255.255", "192.169.0.0",
    "192.175.47.255", "192.175.49.0", "198.17.255.255", "198.20.0.0", "198.51.99.255", "198.51.101.0",
    "203.0.112.255", "203.0.114.0", "223.255.255.255",
    "2001:200::", "2001:db7:ffff::", "2001:db9::", "2003::", "2620:4f:7fff::", "2620:4f:8001::", "2a00::1",
};
// clang-format on

static struct address parsed(const char *text)
{
    struct address address;
    if (!address_parse(text, &address))
        ok(false, "%s parses", text);
    return address;
}

/* Member 0 is the first address, 1 the last, and the others are random. */
static struct address member(const struct address_range *range, int which)
{
    struct address address = range->base;
    for (int bit = range->bits; bit < (address.family == AF_INET ? 32 : 128); bit++)
        if (which < 2 ? which : (int)tap_random(2))
            address.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    return address;
}

static int count_public_spellings(struct address address)
{
    static const char *const carriers[] = {"64:ff9b::", "2a00::5efe:0:0", "2a00::200:5efe:0:0"};
    int count = address_is_public(&address);
    for (size_t i = 0; address.family == AF_INET && i < COUNT(carriers); i++) {
        struct address carrier = parsed(carriers[i]);
        memcpy(carrier.bytes + 12, address.bytes, 4);
        count += address_is_public(&carrier);
    }
    return count;
}

static void test_guard(void)
{
    for (size_t i = 0; i < COUNT(special); i++) {
        struct address_range range;
        int accepted = !address_parse_range(special[i], &range);
        for (int which = 0; which < 1000; which++)
            accepted += count_public_spellings(member(&range, which));
        is_int(accepted, 0, "nothing in %s is public, bare or embedded", special[i]);
    }
    for (size_t i = 0; i < COUNT(neighbours); i++) {
        struct address address = parsed(neighbours[i]);
        is_int(count_public_spellings(address), address.family == AF_INET ? 4 : 1, "%s is public",
               neighbours[i]);
    }
}

static int configure(const char *pins_text, const char *blocks_text, struct error *err)
{
    address_guard_close();
    json_auto_t *pins = json_loads(pins_text, 0, NULL);
    json_auto_t *blocks = json_loads(blocks_text, 0, NULL);
    return address_guard_open(pins, blocks, err);
}

static const char *check(const char *text)
{
    struct address address = parsed(text);
    return address_guard_check(&address);
}

static void test_settings(void)
{
    struct error err;
    is_int(
        configure("[\" A.test. = 127.0.0.1:1\", \"a.test=[::1]:2@red + blue\", \"b.test=127.0.0.1:3@red\"]",
                  "[\" 11.1.0.0/17 \", \"2a00::7\"]", &err),
        0, "settings as typed are taken");
    is_int(address_guard_find_pin("a.test", "green", "")->port, 1, "a pin serves all tenants");
    is_int(address_guard_find_pin("a.test", "blue", "")->port, 2, "a tenant's own pin wins");
    ok(!address_guard_find_pin("b.test", "blue", ""), "another tenant's pin is not found");
    is_str(check("11.1.127.255"), "blocked_address", "a blocked range");
    is_str(check("64:ff9b::11.1.0.1"), "blocked_address", "a blocked range behind NAT64");
    is_str(check("2a00::7"), "blocked_address", "a blocked address");
    is_str(check("11.1.128.0"), NULL, "the address after a blocked range");

    static const char *const pins[] = {"[\"a.test\"]",
                                       "[\"a.test=127.0.0.1\"]",
                                       "[\"a.test=b.test:80\"]",
                                       "[\"a.test=::1:80\"]",
                                       "[\"a.test=[:80\"]",
                                       "[\"a.test=:80\"]",
                                       "[\"*.test=127.0.0.1:1\"]",
                                       "[\"a.test=127.0.0.1:1@\"]",
                                       "[\"a.test=127.0.0.1:1\", \"A.test=127.0.0.1:2\"]"};
    for (size_t i = 0; i < COUNT(pins); i++)
        ok(configure(pins[i], "[]", &err) < 0 && strstr(err.detail, "--pin"), "%s is refused", pins[i]);
    static const char *const blocks[] = {"[\"11.0.0.0/33\"]", "[\"11.0.0.0/\"]", "[\"11/8\"]",
                                         "[\"::/129\"]"};
    for (size_t i = 0; i < COUNT(blocks); i++)
        ok(configure("[]", blocks[i], &err) < 0 && strstr(err.detail, "--block"), "%s is refused", blocks[i]);
    address_guard_close();
}

int main(void)
{
    test_guard();
    test_settings();
    return tap_done();
}
