/* The normal form of names and rules, and what a rule matches. */
#include "paddock/net/host.h"
#include "paddock/base/memory.h"
#include "tests/unit/tap.h"

static void test_normal_forms(void)
{
    static const char *const cases[][2] = {
        {" Example.COM.\r\n", "example.com"},         {"example.com/", "example.com"},
        {"BÜCHER.example", "xn--bcher-kva.example"},  {"XN--BCHER-KVA.example", "xn--bcher-kva.example"},
        {"faß.example", "xn--fa-hia.example"},        {"ｅｘａｍｐｌｅ。com。", "example.com"},
        {"r3---sn_x.example", "r3---sn_x.example"},   {"1.2.3.example", "1.2.3.example"},
        {"*.Example.com.:0443", "*.example.com:443"}, {"*.bücher.example : 22", "*.xn--bcher-kva.example:22"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char out[HOST_RULE_SIZE];
        struct error err;
        is_str(host_rule_normalize(cases[i][0], out, &err) ? err.detail : out, cases[i][1], "%s",
               cases[i][0]);
    }
}

static void test_refusals(void)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {".", "empty"},
        {"a..b", "empty label"},
        {"a.b..", "empty label"},
        {"a b", "only letters"},
        {"a\033[2Jb", "\"a?[2Jb\""},
        {"\xff.example", "international"},
        {"*", "mode"},
        {"a.*.b", "wildcard"},
        {"*a.b", "wildcard"},
        {"https://example.com/", "URL"},
        {"example.com/x", "path"},
        {"a.b:0", "port"},
        {"a.b:65536", "port"},
        {"a.b:", "port"},
        {"a.b:+1", "port"},
        {"192.0.2.0/24", "address range"},
        {"192.0.2.1:80", "IP address"},
        {"[::1]:80", "IP address"},
        {"*.0.2.1", "IP address"},
        {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.b", "63"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char out[HOST_RULE_SIZE];
        struct error err;
        ok(host_rule_normalize(cases[i][0], out, &err) < 0 && strstr(err.detail, cases[i][1]),
           "case %zu names its cause: %s", i, cases[i][1]);
    }
}

static void test_addresses(void)
{
    static const char *const spellings[] = {"127.0.0.1",
                                            "127.0.0.1.",
                                            "127.1",
                                            "2130706433",
                                            "0x7F000001",
                                            "0177.0.0.01",
                                            "0x7f.0.0.0x1",
                                            "0",
                                            "0x",
                                            "１２７。０。０。１",
                                            "::1",
                                            "[::1]",
                                            "[::ffff:127.0.0.1]",
                                            "[fe80::1%25lo]"};
    for (size_t i = 0; i < COUNT(spellings); i++) {
        char out[HOST_SIZE];
        struct error err;
        ok(host_is_address(spellings[i]) && host_normalize(spellings[i], out, &err) < 0, "%s is an address",
           spellings[i]);
    }
    ok(!host_is_address("0x7f.example") && !host_is_address("cafe.be"),
       "names that look like numbers are names");
}

static void test_matching(void)
{
    static const struct {
        const char *rule, *host;
        int port;
        bool allows, denies;
    } cases[] = {
        {"a.test", "a.test", 80, true, true},        {"a.test", "a.test", 443, true, true},
        {"a.test", "a.test", 22, false, true},       {"a.test:22", "a.test", 22, true, true},
        {"a.test:22", "a.test", 443, false, false},  {"a.test", "b.a.test", 80, false, false},
        {"a.test", "a.test.b", 80, false, false},    {"*.a.test", "b.a.test", 80, true, true},
        {"*.a.test:8", "c.b.a.test", 8, true, true}, {"*.a.test", "a.test", 80, false, false},
        {"*.a.test", "bba.test", 80, false, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        ok(host_rule_matches(cases[i].rule, false, cases[i].host, cases[i].port) == cases[i].allows &&
               host_rule_matches(cases[i].rule, true, cases[i].host, cases[i].port) == cases[i].denies,
           "%s against %s:%d", cases[i].rule, cases[i].host, cases[i].port);
}

int main(void)
{
    test_normal_forms();
    test_refusals();
    test_addresses();
    test_matching();
    return tap_done();
}
