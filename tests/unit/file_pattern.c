/* Globs: cases by hand, and random ones against the C library's fnmatch. */
/* Links: worker/guest/files/pattern.c */
#include "tap.h"

#include "paddock/base/memory.h"
#include "worker/guest/files/pattern.h"

#include <fnmatch.h>

static const struct {
    const char *glob, *path;
    bool matches;
} cases[] = {
    {"*.py", "a/b/c.py", true},
    {"*.py", "c.pyc", false},
    {"*", ".env", true},
    {"src/*.c", "src/a.c", true},
    {"src/*.c", "x/src/a.c", false},
    {"src/*.c", "src/x/a.c", false},
    {"./a.c", "a.c", true},
    {"./a.c", "x/a.c", false},
    {"/a.c", "x/a.c", false},
    {"**/a.c", "a.c", true},
    {"**/a.c", "x/y/a.c", true},
    {"a/**/b", "a/b", true},
    {"a/**/b", "a/x/y/b", true},
    {"a/**/b", "a/b/c", false},
    {"a/**", "a/x/y", true},
    {"a/**", "a", false},
    {"**/**/a", "a", true},
    {"*.{c,h}", "x/a.h", true},
    {"{a,b{c,d}}", "bd", true},
    {"{a/x,y}", "q/y", true},
    {"a{,b}", "a", true},
    {"{a}", "{a}", true},
    {"{a,b", "{a,b", true},
    {"\\{a,b}", "{a,b}", true},
    {"[{,]}", ",}", true},
    {"?", "é", true},
    {"??", "é", false},
    {"caf?", "caf\xe9", true},
    {"[à-ï]", "é", true},
    {"é", "\xe9", false},
    {"[!a]", "b", true},
    {"[]]", "]", true},
    {"[a", "[a", true},
    {"[[:digit:]]x", "7x", true},
    {"\\*", "*", true},
    {"\\*", "a", false},
    {"a?b", "a\nb", true},
    {"build/", "build", false},
    {"*a*a*a*a*a*a*a*a*a*a*a*a*b", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
     false},
};

static struct pattern compile(const char *glob)
{
    struct pattern pattern = {0};
    struct error err;
    if (pattern_add(&pattern, glob, &err))
        ok(false, "%s: %s", glob, err.detail);
    return pattern;
}

static void random_text(char *text, const char *const *parts, uint32_t count)
{
    *text = '\0';
    for (uint32_t left = 1 + tap_random(6); left; left--)
        text = stpncpy(text, parts[tap_random(count)], 8);
}

static void test_against_fnmatch(void)
{
    static const char *const globs[] = {"a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", "\\*", "."};
    static const char *const names[] = {"a", "b", "c", "*", "."};
    int differences = 0;
    for (int i = 0; i < 50000; i++) {
        char glob[64], name[64];
        random_text(glob, globs, COUNT(globs));
        random_text(name, names, COUNT(names));
        if (!glob[strspn(glob, ".")])
            continue;
        AUTO_PATTERN struct pattern pattern = compile(glob);
        differences += pattern_matches(&pattern, name, false) != !fnmatch(glob, name, 0);
    }
    is_int(differences, 0, "random globs agree with fnmatch");
}

int main(void)
{
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_PATTERN struct pattern pattern = compile(cases[i].glob);
        is_int(pattern_matches(&pattern, cases[i].path, false), cases[i].matches, "case %zu: %s", i,
               cases[i].glob);
    }
    AUTO_PATTERN struct pattern folders = compile("build/");
    ok(pattern_matches(&folders, "x/build", true), "a final slash matches folders");
    AUTO_PATTERN struct pattern anchored = compile("src/*/*.c");
    ok(pattern_may_match_below(&anchored, "src/x"), "a folder on the way is entered");
    ok(!pattern_may_match_below(&anchored, "docs") && !pattern_may_match_below(&anchored, "src/x/y.c"),
       "others are not");

    static const char *const refused[] = {"", "../*",
                                          "{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}"};
    for (size_t i = 0; i < COUNT(refused); i++) {
        AUTO_PATTERN struct pattern pattern = {0};
        struct error err = {0};
        is_str(pattern_add(&pattern, refused[i], &err) ? err.code : NULL, "invalid_pattern", "refuses '%s'",
               refused[i]);
    }
    test_against_fnmatch();
    return tap_done();
}
