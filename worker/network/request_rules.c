#include "worker/network/request_rules.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/net/host.h"
#include "paddock/net/request_path.h"

#include <string.h>

#define PORTS_JUDGED_MAX 4

static int parse_rule(const json_t *json, struct request_rule *rule, struct error *err)
{
    const char *effect;
    if (json_parse(json, "a request rule", err, "{s:s,s:s,s?s,s?o}", "host", &rule->host, "effect", &effect,
                   "path", &rule->path, "methods", &rule->methods))
        return -1;
    const char *colon = strchr(rule->host, ':');
    rule->port = colon ? host_parse_port(colon + 1) : 0;
    rule->effect = !strcmp(effect, "allow")    ? EFFECT_ALLOW
                   : !strcmp(effect, "prompt") ? EFFECT_PROMPT
                                               : EFFECT_DENY;
    bool valid = (rule->effect != EFFECT_DENY || !strcmp(effect, "deny")) &&
                 (!rule->path || *rule->path == '/') && (!rule->methods || json_is_array(rule->methods));
    for (size_t i = 0; i < json_array_size(rule->methods); i++)
        valid &= json_is_string(json_array_get(rule->methods, i));
    return valid ? 0 : fail(err, "internal", "a request rule has a bad effect, path or list of methods");
}

int request_rules_parse(const json_t *array, struct request_rules *rules, struct error *err)
{
    if (array && !json_is_array(array))
        return fail(err, "internal", "the request rules are not a list");
    rules->count = json_array_size(array);
    rules->items = xcalloc((rules->count + 1) * sizeof *rules->items);
    for (size_t i = 0; i < rules->count; i++)
        if (parse_rule(json_array_get(array, i), &rules->items[i], err))
            return -1;
    return 0;
}

void request_rules_clear(struct request_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        free(rules->items[i].folded_path);
    free(TAKE(rules->items));
    rules->count = 0;
}

bool request_rules_bind(const struct request_rules *rules, const char *host, int port)
{
    for (size_t i = 0; i < rules->count; i++)
        if (host_rule_matches(rules->items[i].host, true, host, port))
            return true;
    return false;
}

static bool matches_in_another_case(struct request_rule *rule, const char *path, char **folded_path)
{
    if (!rule->folded_path)
        rule->folded_path = request_path_fold(rule->path);
    if (!*folded_path)
        *folded_path = request_path_fold(path);
    return request_path_matches(rule->folded_path, *folded_path);
}

/* Some servers ignore the case of a path and some do not. So the first rule that matches exactly decides,
 * unless an earlier, stricter rule matches the path in another case. */
enum effect request_rules_judge(const struct request_rules *rules, const char *host, int port,
                                const char *method, const char *path)
{
    enum effect otherwise = EFFECT_NONE, at_least = EFFECT_ALLOW;
    AUTO_FREE char *folded_path = NULL;
    for (size_t i = 0; i < rules->count; i++) {
        struct request_rule *rule = &rules->items[i];
        if (!host_rule_matches(rule->host, true, host, port))
            continue;
        otherwise = EFFECT_DENY;
        if (rule->methods && !json_lists(rule->methods, method))
            continue;
        if (!rule->path || request_path_matches(rule->path, path))
            return rule->effect > at_least ? rule->effect : at_least;
        if (rule->effect > at_least && matches_in_another_case(rule, path, &folded_path))
            at_least = rule->effect;
    }
    return otherwise;
}

static bool names_a_port(const struct request_rule *rule, const char *host)
{
    return rule->port && host_rule_matches(rule->host, true, host, rule->port);
}

bool request_rules_name_ports(const struct request_rules *rules, const char *host)
{
    for (size_t i = 0; i < rules->count; i++)
        if (names_a_port(&rules->items[i], host))
            return true;
    return false;
}

enum effect request_rules_judge_named_ports(const struct request_rules *rules, const char *host,
                                            const char *method, const char *path)
{
    enum effect strictest = EFFECT_NONE;
    int judged[PORTS_JUDGED_MAX];
    size_t count = 0;
    for (size_t i = 0; i < rules->count; i++) {
        const struct request_rule *rule = &rules->items[i];
        bool is_new = names_a_port(rule, host);
        for (size_t j = 0; j < count; j++)
            is_new &= judged[j] != rule->port;
        if (!is_new)
            continue;
        if (count == PORTS_JUDGED_MAX) /* each costs a pass over the rules */
            return EFFECT_DENY;
        judged[count++] = rule->port;
        enum effect effect = request_rules_judge(rules, host, rule->port, method, path);
        strictest = effect > strictest ? effect : strictest;
    }
    return strictest;
}
