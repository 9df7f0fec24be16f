#include "server/call/shorthand.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <string.h>

#define SPACES " \t\r\n"
#define WORDS_MAX 32

/* Only the hosts that installing a package needs. Hosts that serve anybody's files, or that only take
 * uploads, are left out. */
static const struct rule_set {
    const char *name, *hosts[4];
} sets[] = {
    {"@pypi", {"pypi.org", "files.pythonhosted.org"}},
    {"@npm", {"registry.npmjs.org", "registry.yarnpkg.com"}},
    {"@debian", {"deb.debian.org", "security.debian.org"}},
    {"@crates", {"index.crates.io", "static.crates.io"}},
    {"@go", {"proxy.golang.org", "sum.golang.org"}},
    {"@maven", {"repo.maven.apache.org", "repo1.maven.org"}},
};

static const struct rule_set *find_set(const char *name)
{
    for (size_t i = 0; i < COUNT(sets); i++)
        if (!strcasecmp(name, sets[i].name))
            return &sets[i];
    return NULL;
}

int shorthand_expand_sets(json_t *rules, struct error *err)
{
    json_auto_t *expanded = must(json_array());
    json_t *rule;
    size_t i;
    json_array_foreach (rules, i, rule) {
        AUTO_FREE char *copy = xstrdup(json_is_string(rule) ? json_string_value(rule) : "");
        const char *name = options_trim(copy);
        const struct rule_set *set = find_set(name);
        if (*name != '@')
            json_array_append(expanded, rule);
        else if (!set)
            return fail(err, "invalid_request",
                        "the ready-made sets are @pypi, @npm, @debian, @crates, @go and @maven");
        for (size_t k = 0; set && set->hosts[k]; k++)
            if (!json_lists(rules, set->hosts[k]))
                json_array_append_new(expanded, json_string(set->hosts[k]));
    }
    json_array_clear(rules);
    return json_array_extend(rules, expanded);
}

static json_t *list_methods(char **words, size_t count)
{
    json_t *methods = count ? must(json_array()) : NULL;
    for (size_t i = 0; i < count; i++)
        for (char *rest, *method = strtok_r(words[i], ",", &rest); method;
             method = strtok_r(NULL, ",", &rest))
            json_array_append_new(methods, json_string_nocheck(method));
    return methods;
}

json_t *shorthand_parse_request_rule(const char *line, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(line);
    char *words[WORDS_MAX], *rest;
    size_t count = 0;
    for (char *word = strtok_r(copy, SPACES, &rest); word && count < WORDS_MAX;
         word = strtok_r(NULL, SPACES, &rest))
        words[count++] = word;
    bool is_whole = count < WORDS_MAX;
    const char *path = count && *words[count - 1] == '/' ? words[--count] : NULL;
    json_t *rule = NULL;
    if (is_whole && count >= 2) {
        const char *host = words[count - 1], *slash = path || strstr(host, "://") ? NULL : strchr(host, '/');
        size_t host_size = slash ? (size_t)(slash - host) : strlen(host);
        if (memchr(host, '.', host_size)) /* or "allow GET /a" would name a host */
            rule = json_pack("{s:s,s:s%,s:s*,s:o*}", "effect", words[0], "host", host, host_size, "path",
                             slash && slash[1] ? slash : path, "methods", list_methods(words + 1, count - 2));
    }
    if (!rule)
        fail(err, "invalid_request",
             "write an effect, any methods, a host and any path, as in \"allow GET,HEAD example.com "
             "/docs/**\"");
    return rule;
}
