/* The normal form of paths, and what request rules say of them. */
/* Links: worker/network/request_rules.c */
#include "worker/network/request_rules.h"

#include "paddock/base/memory.h"
#include "paddock/net/request_path.h"
#include "tests/unit/tap.h"

static void test_normal_form(void)
{
    static const char *const same[][2] = {
        {"/", "/"},
        {"/a/?b=/../%zz", "/a"},
        {"/%41%7e/@x", "/A~/@x"},
        {"/a%20b/%3f", "/a%20b/%3F"},
        {"/\xc3\xbc", "/%C3%BC"},
        {"/a.b/..c/100%25", "/a.b/..c/100%25"},
    };
    static const char *const ambiguous[] = {"a",       "//a",    "/a//",   "/a/..",   "/./a", "/%2e%2E/a",
                                            "/.%20/a", "/a%2Fb", "/a%5cb", "/a\\b",   "/a;b", "/a%3Bb",
                                            "/a%00",   "/%252e", "/%2",    "/%c0%ae", "/a#b", "/a%0a"};
    struct error err;
    for (size_t i = 0; i < COUNT(same); i++) {
        AUTO_FREE char *normal = request_path_normalize(same[i][0], &err);
        is_str(normal ? normal : err.code, same[i][1], "%s", same[i][0]);
    }
    for (size_t i = 0; i < COUNT(ambiguous); i++) {
        AUTO_FREE char *normal = request_path_normalize(ambiguous[i], &err);
        is_str(normal ? normal : err.code, "ambiguous_path", "%s", ambiguous[i]);
    }
}

static void test_patterns(void)
{
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {{"/**", "/", true},
                 {"/*", "/", false},
                 {"/a/*", "/a/b", true},
                 {"/a/*", "/a/b/c", false},
                 {"/a/**", "/a", true},
                 {"/a/**", "/ab", false},
                 {"/**/z", "/a/z/z", true},
                 {"/a/**/y/*", "/a/y/y", true},
                 {"/a/**/y/*", "/a/x/y", false},
                 {"/a", "/A", false}};
    for (size_t i = 0; i < COUNT(cases); i++)
        is_int(request_path_matches(cases[i].pattern, cases[i].path, false), cases[i].matches,
               "%s against %s", cases[i].path, cases[i].pattern);
}

static void test_rules(void)
{
    json_auto_t *source =
        json_pack("[{ss ss ss}, {ss ss ss s[s]}, {ss ss ss}]", "host", "a.test", "effect", "prompt", "path",
                  "/repo/push", "host", "a.test", "effect", "allow", "path", "/repo/**", "methods", "POST",
                  "host", "*.b.test:8443", "effect", "allow", "path", "/");
    static const struct {
        const char *host;
        int port;
        const char *method, *path;
        enum effect effect;
    } cases[] = {{"a.test", 443, "POST", "/repo/push", EFFECT_PROMPT},
                 {"a.test", 8080, "POST", "/repo/PUSH", EFFECT_PROMPT},
                 {"a.test", 443, "POST", "/repo/pull", EFFECT_ALLOW},
                 {"a.test", 443, "POST", "/REPO/pull", EFFECT_DENY},
                 {"a.test", 443, "GET", "/repo/pull", EFFECT_DENY},
                 {"x.b.test", 8443, "GET", "/", EFFECT_ALLOW},
                 {"x.b.test", 443, "GET", "/", EFFECT_NONE},
                 {"c.test", 443, "GET", "/", EFFECT_NONE}};
    struct request_rules rules;
    struct error err;
    is_int(request_rules_parse(source, &rules, &err), 0, "the rules parse");
    for (size_t i = 0; i < COUNT(cases); i++)
        is_int(request_rules_judge(&rules, cases[i].host, cases[i].port, cases[i].method, cases[i].path),
               cases[i].effect, "%s %s:%d%s", cases[i].method, cases[i].host, cases[i].port, cases[i].path);
    request_rules_clear(&rules);
}

int main(void)
{
    test_normal_form();
    test_patterns();
    test_rules();
    return tap_done();
}
