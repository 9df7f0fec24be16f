/* E2B's network settings, as a scope's rules and headers. */
#include "server/adapters/e2b/adapter.h"

#include <string.h>

#define EVERYWHERE "0.0.0.0/0"
#define PLACEHOLDER "${e2b."
#define SECRET PLACEHOLDER "secrets."

static int check_members(const json_t *network, struct error *err)
{
    static const char *const known[] = {"allowOut", "denyOut", "rules", "allowPublicTraffic",
                                        "maskRequestHost"};
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)network, name, value) {
        bool is_known = false;
        for (size_t i = 0; i < COUNT(known); i++)
            is_known |= !strcmp(name, known[i]);
        if (!is_known && e2b_asks_for(value))
            return fail(err, "invalid_request", "Paddock cannot enforce \"network.%.64s\". Leave it out.",
                        name);
    }
    return 0;
}

/* Asking for the internet gives the tenant's policy, with `allowOut` as the only rules if it is given.
 * Closing it also ends approvals. */
static json_t *rules_of(const json_t *network, const json_t *internet, struct error *err)
{
    json_t *allow = json_get(network, "allowOut"), *deny = json_get(network, "denyOut");
    bool closed = json_lists(deny, EVERYWHERE);
    if (e2b_asks_for(deny) && !closed) {
        fail(err, "invalid_request",
             "Paddock's rules name hosts, so it cannot enforce this \"denyOut\". Deny " EVERYWHERE
             ", and name hosts in \"allowOut\".");
        return NULL;
    }
    closed |= json_is_false(internet);
    if (!e2b_asks_for(allow))
        return json_pack("{s:s*}", "mode", closed ? "none" : NULL);
    return json_pack("{s:s,s:O,s:s*}", "mode", "allowlist", "allow", allow, "approval",
                     closed ? "deny" : NULL);
}

/* NULL if the value has any other placeholder than one secret's. */
static json_t *header_of(const char *host, const char *name, json_t *value)
{
    const char *text = json_string_value(value), *place = text ? strstr(text, PLACEHOLDER) : NULL;
    if (!place)
        return json_pack("{s:s,s:s,s:O}", "host", host, "name", name, "value", value);
    const char *end = strchr(place, '}');
    if (strncmp(place, SECRET, strlen(SECRET)) != 0 || !end || strstr(end, PLACEHOLDER))
        return NULL;
    const char *secret = place + strlen(SECRET);
    return json_pack("{s:s,s:s,s:s%,s:o}", "host", host, "name", name, "secret", secret,
                     (size_t)(end - secret), "format",
                     json_sprintf("%.*s{value}%s", (int)(place - text), text, end + 1));
}

static int add_headers(json_t *headers, const char *host, const json_t *rules, struct error *err)
{
    json_t *given = json_get(json_get(json_array_get(rules, 0), "transform"), "headers"), *value;
    const char *name;
    if (!json_is_array(rules) || json_array_size(rules) > 1 || (given && !json_is_object(given)))
        return fail(err, "invalid_request",
                    "In \"rules\", a host has a list of at most one {transform: {headers}}.");
    json_object_foreach (given, name, value)
        if (json_array_append_new(headers, header_of(host, name, value)))
            return fail(err, "invalid_request",
                        "A header may name one secret, as " SECRET "NAME}. Paddock has no identity tokens.");
    return 0;
}

json_t *e2b_network_settings(const json_t *network, const json_t *internet, struct error *err)
{
    json_t *by_host = json_get(network, "rules"), *rules;
    json_auto_t *headers = json_array();
    const char *host;
    if ((internet && !json_is_boolean(internet)) || (network && !json_is_object(network)) ||
        (by_host && !json_is_object(by_host))) {
        fail(err, "invalid_request",
             "\"allow_internet_access\" must be a boolean, and \"network\" and its \"rules\" objects.");
        return NULL;
    }
    json_object_foreach (by_host, host, rules)
        if (add_headers(headers, host, rules, err))
            return NULL;
    json_t *own = check_members(network, err) ? NULL : rules_of(network, internet, err);
    return own ? json_pack("{s:o,s:O}", "network", own, "headers", headers) : NULL;
}

/* What the request leaves out goes back to the tenant's default. */
static void update(struct call *call, const struct error *failure, json_t *tenant)
{
    static const char *const replaced[] = {"mode", "allow", "approval"};
    struct error err;
    if (e2b_failed(call, failure))
        return;
    json_auto_t *internet = json_incref(json_get(call->body, "allow_internet_access"));
    json_object_del(call->body, "allow_internet_access");
    json_t *settings = e2b_network_settings(call->body, internet, &err),
           *network = json_get(settings, "network");
    if (!settings) {
        call_fail(call, &err);
        return;
    }
    if (json_is(network, "mode", "none"))
        json_object_update_new(network, json_pack("{s:[],s:s}", "allow", "approval", "deny"));
    for (size_t i = 0; i < COUNT(replaced); i++)
        if (!json_get(network, replaced[i]))
            json_object_set(network, replaced[i], json_get(json_get(tenant, "network"), replaced[i]));
    e2b_sub(call, "scope_update", NULL, settings, e2b_reply_done);
}

void e2b_network(struct call *call)
{
    if (json_get(call->body, "allowPublicTraffic") || json_get(call->body, "maskRequestHost"))
        call_refuse(call, "invalid_request",
                    "\"allowPublicTraffic\" and \"maskRequestHost\" are set only at creation.");
    else
        e2b_sub(call, "settings_get", NULL, NULL, update);
}
