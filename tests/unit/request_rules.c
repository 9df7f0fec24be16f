/* The normal form of paths, and what request rules say of them. */
/* Links: worker/network/request_rules.c */
#include "worker/network/request_rules.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/net/request_path.h"
#include "tests/unit/tap.h"

#include <unistr.h>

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
    char deep[2 * 65 + 1] = "";
    for (size_t segments = 1; segments <= 65; segments++) {
        memcpy(deep + 2 * segments - 2, "/a", 3);
        AUTO_FREE char *normal = request_path_normalize(deep, &err);
        if (segments >= 64)
            is_int(normal != NULL, segments == 64, "a path of %zu segments", segments);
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
        is_int(request_path_matches(cases[i].pattern, cases[i].path), cases[i].matches, "%s against %s",
               cases[i].path, cases[i].pattern);
}

static void check_request(const struct request_rules *rules, const json_t *request)
{
    static const char *const effects[] = {
        [EFFECT_NONE] = "none", [EFFECT_ALLOW] = "allow", [EFFECT_PROMPT] = "prompt", [EFFECT_DENY] = "deny"};
    const char *host, *method, *path, *effect;
    int port;
    struct error err;
    if (json_parse(request, "a vector", &err, "[sisss*]", &host, &port, &method, &path, &effect))
        ok(false, "%s", err.detail);
    else
        is_str(effects[request_rules_judge(rules, host, port, method, path)], effect, "%s %s:%d%s", method,
               host, port, path);
}

/* tests/sql/request_rules.sql has the database judge the same. */
static void test_rules(void)
{
    struct error err;
    json_auto_t *vectors = file_load_json("tests/vectors/request_rules.json", &err);
    ok(json_array_size(vectors) > 0, "the vectors load");
    for (size_t i = 0; i < json_array_size(vectors); i++) {
        const json_t *vector = json_array_get(vectors, i), *requests = json_get(vector, "requests");
        struct request_rules rules = {0};
        is_int(request_rules_parse(json_get(vector, "rules"), &rules, &err), 0, "%s",
               json_str(vector, "about"));
        for (size_t k = 0; k < json_array_size(requests); k++)
            check_request(&rules, json_array_get(requests, k));
        request_rules_clear(&rules);
    }
}

/* paddock.paths_may_fold_alike lists these, with the dot that an i loses. */
static void test_what_folds_to_ascii(void)
{
    char found[256] = "";
    for (ucs4_t letter = 0x80; letter < 0x20000; letter++) {
        uint8_t path[8] = "/";
        if (u8_uctomb(path + 1, letter, 4) < 0)
            continue;
        AUTO_FREE char *folded = request_path_fold((const char *)path);
        size_t ascii = 0, used = strlen(found);
        while (folded[ascii] && (unsigned char)folded[ascii] < 0x80)
            ascii++;
        if (!folded[ascii])
            snprintf(found + used, sizeof found - used, " %X", letter);
    }
    is_str(found, " DF 130 131 17F 37E 1E9E 1FEF 212A FB00 FB01 FB02 FB03 FB04 FB05 FB06",
           "what folds to ASCII");
}

int main(void)
{
    test_normal_form();
    test_patterns();
    test_rules();
    test_what_folds_to_ascii();
    return tap_done();
}
