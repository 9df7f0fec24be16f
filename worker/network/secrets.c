#include "worker/network/secrets.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/net/host.h"

#include <ctype.h>
#include <event2/http.h>
#include <string.h>

#define PLACE "{value}"
#define EARLIER_VALUES_MAX 8
#define EARLIER_ENTRIES_MAX 256 /* a value has one for each list of hosts that it went to */
#define RUN_MIN 16              /* a shorter one could be guessed, or turn up by chance */
#define NEVER_ESCAPED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static bool is_one_line(const char *text)
{
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    return !*text;
}

static char *basic_credentials(const char *user, const char *password)
{
    AUTO_FREE char *pair = xprintf("%s:%s", user, password);
    json_auto_t *encoded = json_base64(pair, strlen(pair));
    return xprintf("Basic %s", json_string_value(encoded));
}

static int parse_secret(const json_t *json, struct secret *secret, struct error *err)
{
    const char *format = PLACE, *user = NULL;
    if (json_parse(json, "a secret", err, "{s:s,s:s,s:s,s:o,s?s,s?s,s?s}", "name", &secret->name, "header",
                   &secret->header, "value", &secret->value, "hosts", &secret->hosts, "format", &format,
                   "basic_user", &user, "env", &secret->variable))
        return -1;
    secret->is_plain = json_flag(json, "plain");
    const char *place = strstr(format, PLACE);
    if ((secret->is_basic = user))
        secret->text = basic_credentials(user, secret->value);
    else if (place)
        secret->text =
            xprintf("%.*s%s%s", (int)(place - format), format, secret->value, place + strlen(PLACE));
    bool valid = secret->text && *secret->value && is_one_line(secret->value) && is_one_line(secret->text) &&
                 is_one_line(secret->header) && json_is_array(secret->hosts);
    for (size_t i = 0; i < json_array_size(secret->hosts); i++)
        valid &= json_is_string(json_array_get(secret->hosts, i));
    return valid ? 0 : fail(err, "internal", "a secret has a bad value, format, header or list of hosts");
}

int secrets_parse(const json_t *array, struct secrets *secrets, struct error *err)
{
    if ((array && !json_is_array(array)) || json_array_size(array) > SECRETS_MAX)
        return fail(err, "internal", "the secrets are not a list of at most %d", SECRETS_MAX);
    secrets->count = json_array_size(array);
    secrets->items = xcalloc((secrets->count + 1) * sizeof *secrets->items);
    for (size_t i = 0; i < secrets->count; i++)
        if (parse_secret(json_array_get(array, i), &secrets->items[i], err))
            return -1;
    return 0;
}

void secrets_clear(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        free(secrets->items[i].text);
    free(TAKE(secrets->items));
    secrets->count = 0;
}

static bool covers(const json_t *hosts, const char *host, int port)
{
    for (size_t i = 0; i < json_array_size(hosts); i++)
        if (host_rule_matches(json_string_value(json_array_get(hosts, i)), false, host, port))
            return true;
    return false;
}

bool secret_is_for(const struct secret *secret, const char *host, int port)
{
    return covers(secret->hosts, host, port);
}

static void add_once(json_t *array, json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return;
    json_array_append(array, value);
}

static void add_mask(json_t *masks, const char *text)
{
    json_auto_t *string = must(json_string(text));
    add_once(masks, string);
}

/* The longest run of characters that no encoder escapes, or NULL if it is short. Masking it hides most of a
 * value, however the rest was escaped. */
static char *longest_run(const char *text)
{
    const char *longest = text;
    size_t most = 0;
    for (size_t size; *text; text += size ? size : 1) {
        if ((size = strspn(text, NEVER_ESCAPED)) > most) {
            longest = text;
            most = size;
        }
    }
    return most >= RUN_MIN ? must(strndup(longest, most)) : NULL;
}

/* Masking a value such as "1" or "application/json" would spoil the host's answers. */
static bool needs_masks(const struct secret *secret)
{
    AUTO_FREE char *run = longest_run(secret->value);
    return !secret->is_plain || run || !strcasecmp(secret->header, "Authorization");
}

/* As it is, and as a URL or a JSON string would have it. */
static void add_forms(json_t *masks, const char *text)
{
    static const size_t json_styles[] = {0, JSON_ENSURE_ASCII, JSON_ESCAPE_SLASH | JSON_ENSURE_ASCII};
    json_auto_t *string = must(json_string(text));
    AUTO_FREE char *in_url = must(evhttp_uriencode(text, -1, 0));
    add_mask(masks, text);
    add_mask(masks, in_url);
    AUTO_FREE char *run = longest_run(text);
    if (run)
        add_mask(masks, run);
    for (size_t i = 0; i < COUNT(json_styles); i++) {
        AUTO_FREE char *quoted = must(json_dumps(string, JSON_ENCODE_ANY | json_styles[i]));
        quoted[strlen(quoted) - 1] = '\0';
        add_mask(masks, quoted + 1);
    }
}

json_t *secrets_list_masks(const struct secrets *secrets, const json_t *earlier)
{
    json_t *list = must(json_array());
    json_auto_t *values = must(json_array());
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = &secrets->items[i];
        json_auto_t *forms = must(json_array());
        if (needs_masks(secret))
            add_forms(forms, secret->value);
        if (secret->is_basic)
            add_forms(forms, secret->text + strlen("Basic "));
        if (!json_array_size(forms))
            continue;
        json_array_append_new(list, json_pack("{s:O,s:O}", "hosts", secret->hosts, "forms", forms));
        add_once(values, forms);
    }
    size_t most_values = json_array_size(values) + EARLIER_VALUES_MAX;
    size_t most_entries = json_array_size(list) + EARLIER_ENTRIES_MAX;
    for (size_t i = 0; i < json_array_size(earlier) && json_array_size(list) < most_entries; i++) {
        add_once(values, json_get(json_array_get(earlier, i), "forms"));
        if (json_array_size(values) > most_values)
            json_array_remove(values, most_values);
        else
            add_once(list, json_array_get(earlier, i));
    }
    return list;
}

json_t *secrets_choose_masks(const json_t *list, const char *host, int port)
{
    json_auto_t *masks = must(json_array());
    json_auto_t *values = must(json_array());
    for (size_t i = 0; i < json_array_size(list); i++)
        if (covers(json_get(json_array_get(list, i), "hosts"), host, port))
            add_once(values, json_get(json_array_get(list, i), "forms"));
    for (size_t i = 0; i < json_array_size(values); i++)
        json_array_extend(masks, json_array_get(values, i));
    return json_array_size(masks) ? TAKE(masks) : NULL;
}
