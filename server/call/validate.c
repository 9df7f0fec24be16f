#include "server/call/validate.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/net/host.h"
#include "paddock/net/request_path.h"
#include "server/call/shorthand.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <pcre2.h>
#include <string.h>
#include <unistr.h>

#define DEPTH_MAX 64
#define PATH_RULE_MAX 512
#define STARS_MAX 16
#define DATE_TIME "^\\d{4}-\\d\\d-\\d\\d[Tt ]\\d\\d:\\d\\d:\\d\\d(\\.\\d{1,30})?([Zz]|[+-]\\d\\d:?\\d\\d)$"

/* Where a value stands in its document. */
struct place {
    const struct place *parent;
    const char *name;
    size_t index;
    int depth;
};

static struct {
    const char *source;
    pcre2_code *code;
} patterns[32];

static int check(const json_t *schema, json_t **value, const struct place *place, struct error *err);

// NOLINTBEGIN(misc-no-recursion): bounded by DEPTH_MAX
static char *spell(const struct place *place)
{
    AUTO_FREE char *before = place->parent ? spell(place->parent) : xstrdup("");
    return place->name ? xprintf("%s%s%.64s", before, *before ? "." : "", place->name)
                       : xprintf("%s[%zu]", before, place->index);
}

#define refuse(err, place, ...) (fail(err, "invalid_request", __VA_ARGS__), name_place(err, place))

static int name_place(struct error *err, const struct place *place)
{
    AUTO_FREE char *name = spell(place);
    return *name ? fail(err, err->code, "\"%s\" %s.", name, err->detail)
                 : fail(err, err->code, "The body %s.", err->detail);
}

/* Patterns come from the document alone, so they are few, and live as long as it does. */
static bool fits(const char *pattern, const char *text)
{
    size_t i = 0;
    while (i < COUNT(patterns) - 1 && patterns[i].source && patterns[i].source != pattern)
        i++;
    if (patterns[i].source != pattern) {
        pcre2_code_free(patterns[i].code);
        patterns[i].source = pattern;
        patterns[i].code = must(pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                              PCRE2_DOLLAR_ENDONLY, &(int){0}, &(PCRE2_SIZE){0}, NULL));
    }
    pcre2_match_data *match = must(pcre2_match_data_create(1, NULL));
    int result = pcre2_match(patterns[i].code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL);
    pcre2_match_data_free(match);
    return result >= 0;
}

void validate_close(void)
{
    for (size_t i = 0; i < COUNT(patterns); i++)
        pcre2_code_free(patterns[i].code);
    memset(patterns, 0, sizeof patterns);
}

static void replace(json_t **value, json_t *other)
{
    json_decref(*value);
    *value = other;
}

static bool takes(const json_t *schema, const char *type)
{
    const json_t *types = json_get(schema, "type");
    return !types || json_is(schema, "type", type) || json_lists(types, type);
}

static int check_path(const json_t *value, const struct place *place, struct error *err)
{
    const char *path = json_string_value(value);
    size_t size = json_string_length(value);
    const char *rest = path + (path[0] == '~');
    const char *fault = strlen(path) != size ? "must not hold NUL"
                        : *rest != '/' && strcmp(path, "~") != 0
                            ? "must be absolute, such as /workspace/notes.txt"
                        : size >= PATH_MAX ? "is longer than 4,095 bytes"
                        : strstr(path, "/../") || (size >= 3 && !strcmp(path + size - 3, "/.."))
                            ? "must not have a .. segment"
                            : NULL;
    return fault ? (fail(err, "invalid_path", "%s", fault), name_place(err, place)) : 0;
}

static int check_path_rule(json_t **value, const struct place *place, struct error *err)
{
    AUTO_FREE char *pattern = request_path_normalize_pattern(json_string_value(*value), err);
    size_t stars = 0;
    if (!pattern)
        return refuse(err, place, "cannot be used: %s", err->detail);
    for (const char *at = pattern; (at = strstr(at, "/*")); at++)
        stars++;
    if (stars > STARS_MAX || strlen(pattern) > PATH_RULE_MAX)
        return refuse(err, place, "has more than %d wildcards, or %d characters", STARS_MAX, PATH_RULE_MAX);
    replace(value, json_string(pattern));
    return 0;
}

static int check_format(const json_t *schema, json_t **value, const struct place *place, struct error *err)
{
    const char *text = json_string_value(*value), *pattern = json_text(schema, "pattern");
    if (pattern && !fits(pattern, text))
        return refuse(err, place, "must match %s", pattern);
    if (json_is(schema, "format", "uuid") && !id_valid(text))
        return refuse(err, place, "must be a UUID");
    if (json_is(schema, "format", "date-time") && !fits(DATE_TIME, text))
        return refuse(err, place, "must be an RFC 3339 time with its zone, such as 2030-01-31T12:00:00Z");
    if (json_is(schema, "format", "host-rule")) {
        char rule[272];
        if (host_rule_normalize(text, rule, err))
            return refuse(err, place, "is not a rule: %s", err->detail);
        replace(value, json_string(rule));
    }
    if (json_is(schema, "format", "host-name")) {
        char host[HOST_SIZE];
        if (host_normalize(text, host, err))
            return refuse(err, place, "is not a name: %s", err->detail);
        replace(value, json_string(host));
    }
    if (json_is(schema, "format", "path-rule"))
        return check_path_rule(value, place, err);
    if (json_is(schema, "format", "ip-address") &&
        inet_pton(strchr(text, ':') ? AF_INET6 : AF_INET, text, &(struct in6_addr){0}) != 1)
        return refuse(err, place, "must be one IP address with no port, such as 10.0.0.5 or fd00::5");
    if (json_get(schema, "enum") && !json_lists(json_get(schema, "enum"), text)) {
        AUTO_FREE char *words = json_print(json_get(schema, "enum"));
        return refuse(err, place, "must be one of %s", words);
    }
    return 0;
}

static int check_string(const json_t *schema, json_t **value, const struct place *place, struct error *err)
{
    const char *text = json_string_value(*value);
    size_t size = json_string_length(*value);
    if (json_is(schema, "format", "sandbox-path") && check_path(*value, place, err))
        return -1;
    if (strlen(text) != size && !json_flag(schema, "x-nul"))
        return refuse(err, place, "must not hold NUL");
    if (u8_check((const uint8_t *)text, size))
        return refuse(err, place, "is not UTF-8");

    bool word = json_get(schema, "enum") || json_is(schema, "format", "uuid");
    if (word || json_flag(schema, "x-trim")) {
        AUTO_FREE char *copy = xstrdup(text);
        for (char *c = copy; *c && (word || json_flag(schema, "x-lower")); c++)
            *c = (char)tolower((unsigned char)*c);
        for (char *c = copy; *c && json_flag(schema, "x-upper"); c++)
            *c = (char)toupper((unsigned char)*c);
        replace(value, json_string(options_trim(copy)));
    }
    json_int_t most = json_int(schema, "maxLength");
    size = json_string_length(*value);
    if ((json_int_t)size < json_int(schema, "minLength"))
        return refuse(err, place, "must not be empty");
    if (most && (json_int_t)size > most &&
        (json_int_t)u8_mbsnlen((const uint8_t *)json_string_value(*value), size) > most)
        return refuse(err, place, "is longer than %lld characters", most);
    return check_format(schema, value, place, err);
}

static int check_number(const json_t *schema, json_t **value, const struct place *place, struct error *err)
{
    double number = json_number_value(*value);
    const json_t *least = json_get(schema, "minimum"), *most = json_get(schema, "maximum");
    if (least && number < json_number_value(least))
        return refuse(err, place, "must be at least %.16g", json_number_value(least));
    if (most && number > json_number_value(most))
        return refuse(err, place, "must be at most %.16g", json_number_value(most));
    /* PostgreSQL would give it back as an integer too long to read. */
    if (json_is_real(*value) && fabs(number) > 9e18)
        return refuse(err, place, "is too large a number");
    if (takes(schema, "number"))
        return 0;
    if (number != floor(number))
        return refuse(err, place, "must be a whole number");
    replace(value, json_integer((json_int_t)number));
    return 0;
}

static int check_array(const json_t *schema, json_t *array, const struct place *place, struct error *err)
{
    if (json_flag(schema, "x-sets") && shorthand_expand_sets(array, err))
        return refuse(err, place, "names a set that is not known: %s", err->detail);
    json_int_t size = (json_int_t)json_array_size(array), most = json_int(schema, "maxItems");
    if (size < json_int(schema, "minItems"))
        return refuse(err, place, "must not be empty");
    if (most && size > most)
        return refuse(err, place, "has more than %lld items", most);
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_auto_t *item = json_incref(json_array_get(array, i));
        if (check(json_get(schema, "items"), &item, &(struct place){place, NULL, i, place->depth + 1}, err))
            return -1;
        json_array_set(array, i, item);
    }
    return 0;
}

static int check_member(const json_t *schema, json_t *object, const struct place *place, struct error *err)
{
    const json_t *known = json_get(json_get(schema, "properties"), place->name);
    const json_t *others = json_get(schema, "additionalProperties"),
                 *names = json_get(schema, "propertyNames");
    json_auto_t *value = json_incref(json_object_get(object, place->name));
    json_auto_t *name = names ? json_string(place->name) : NULL;
    if (!known && json_is_false(others))
        return refuse(err, place, "is not known here; check its spelling in /openapi.yaml");
    if (name && check(names, &name, place, err))
        return fail(err, err->code, "The name %s", err->detail);
    if (known && json_is_null(value) && !takes(known, "null"))
        return json_object_del(object, place->name);
    if (check(known ? known : others, &value, place, err))
        return -1;
    return json_object_set(object, place->name, value);
}

static int check_object(const json_t *schema, json_t *object, const struct place *place, struct error *err)
{
    const char *name;
    json_t *member;
    void *next;
    size_t i;
    json_int_t most = json_int(schema, "maxProperties");
    if (most && (json_int_t)json_object_size(object) > most)
        return refuse(err, place, "has more than %lld members", most);
    json_object_foreach_safe (object, next, name, member)
        if (check_member(schema, object, &(struct place){place, name, 0, place->depth + 1}, err))
            return -1;
    json_array_foreach (json_get(schema, "required"), i, member)
        if (!json_get(object, json_string_value(member)))
            return refuse(err, (&(struct place){.parent = place, .name = json_string_value(member)}),
                          "is required");
    json_object_foreach (json_get(schema, "properties"), name, member)
        if (json_get(member, "default") && !json_object_get(object, name))
            json_object_set_new(object, name, json_deep_copy(json_get(member, "default")));
    return 0;
}

static int check_request_rule(const json_t *schema, json_t **value, const struct place *place,
                              struct error *err)
{
    if (check_string(schema, value, place, err))
        return -1;
    json_t *rule = shorthand_parse_request_rule(json_string_value(*value), err);
    if (!rule)
        return refuse(err, place, "is not a rule: %s", err->detail);
    replace(value, rule);
    return check_object(schema, rule, place, err);
}

/* A NULL schema takes any value that PostgreSQL can store. */
static int check(const json_t *schema, json_t **value, const struct place *place, struct error *err)
{
    if (place->depth > DEPTH_MAX)
        return fail(err, "invalid_request", "The body is nested deeper than %d levels.", DEPTH_MAX);
    if (json_is_string(*value) && json_is(schema, "format", "request-rule"))
        return check_request_rule(schema, value, place, err);
    if (json_is_string(*value) && takes(schema, "string"))
        return check_string(schema, value, place, err);
    if (json_is_number(*value) && (takes(schema, "integer") || takes(schema, "number")))
        return check_number(schema, value, place, err);
    if (json_is_object(*value) && takes(schema, "object"))
        return check_object(schema, *value, place, err);
    if (json_is_array(*value) && takes(schema, "array"))
        return check_array(schema, *value, place, err);
    if ((json_is_boolean(*value) && takes(schema, "boolean")) ||
        (json_is_null(*value) && takes(schema, "null")))
        return 0;
    AUTO_FREE char *type = json_print(json_get(schema, "type"));
    return refuse(err, place, "must be of type %s", type);
}
// NOLINTEND(misc-no-recursion)

int validate(const json_t *schema, json_t **value, const char *name, struct error *err)
{
    return check(schema, value, &(struct place){.name = name}, err);
}

void validate_convert(const json_t *schema, json_t **value)
{
    if (!json_is_string(*value) || takes(schema, "string") ||
        strlen(json_string_value(*value)) != json_string_length(*value))
        return;
    AUTO_FREE char *copy = xstrdup(json_string_value(*value));
    char *text = options_trim(copy);
    json_t *converted = NULL;
    if (!takes(schema, "boolean"))
        converted = json_loads(text, JSON_DECODE_ANY, NULL);
    else if (!strcasecmp(text, "true") || !strcmp(text, "1"))
        converted = json_true();
    else if (!strcasecmp(text, "false") || !strcmp(text, "0"))
        converted = json_false();
    if (converted && !json_is_null(converted))
        replace(value, converted);
}
