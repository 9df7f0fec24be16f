#include "server/database/result.h"

#include "paddock/base/json.h"

/* SQL gives null for what it leaves out, so a member that is null counts as absent. */
static int parse_optional(const json_t *object, const char *key, struct error *err, const char *format,
                          void *to)
{
    const json_t *value = json_get(object, key);
    char what[64];
    if (!value)
        return 0;
    snprintf(what, sizeof what, "\"%s\" in the database's answer", key);
    return json_parse(value, what, err, format, to);
}

int result_parse(const json_t *answer, struct result *result, struct error *err)
{
    struct result parsed = {.body = json_get(answer, "body"), .more = json_get(answer, "more")};
    json_t *known;
    int replayed = false;
    if (json_parse(answer, "the database's answer", err, "{s?o,s?o,s?o,s?o!}", "status", &known, "body",
                   &known, "more", &known, "effects", &known) ||
        parse_optional(answer, "status", err, "i", &parsed.status) ||
        parse_optional(answer, "effects", err, "s", &parsed.effects) ||
        parse_optional(answer, "more", err, "{}", NULL) ||
        parse_optional(parsed.more, "replayed", err, "b", &replayed) ||
        parse_optional(parsed.more, "with_poke", err, "{}", NULL))
        return -1;
    if (parsed.status && (parsed.status < 200 || parsed.status > 599))
        return fail(err, "internal", "the database's answer has the status %d", parsed.status);
    parsed.replayed = replayed;
    parsed.poke_policy = json_get(parsed.more, "with_poke");
    *result = parsed;
    return 0;
}
