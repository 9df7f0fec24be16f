#include "server/api/secrets.h"

#include "paddock/base/stored_secret.h"
#include "paddock/http/message.h"
#include "server/call/call_query.h"
#include "server/workers/policy_wait.h"

#include <ctype.h>
#include <string.h>

#define PLACE "{value}"

/* The proxy sets these itself, or they decide where a request goes or ends. */
static bool is_reserved(const char *header)
{
    static const char *const reserved[] = {"Host",
                                           "Expect",
                                           "Accept-Encoding",
                                           "X-HTTP-Method-Override",
                                           "X-HTTP-Method",
                                           "X-Method-Override",
                                           "X-Original-URL",
                                           "X-Rewrite-URL",
                                           "X-Override-URL",
                                           NULL};
    return message_is_hop_field(header) || message_names(header, reserved);
}

static bool has_control(const char *text)
{
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    return *text;
}

/* The checks that the schema cannot express. No message quotes what was given, since it may be a secret. */
static const char *find_fault(const json_t *body, const char *header)
{
    const char *format = json_text(body, "format"), *user = json_text(body, "basic_user");
    const char *place = format ? strstr(format, PLACE) : NULL;
    if (has_control(json_str(body, "value")))
        return "\"value\" has a line break or another control character, which a header cannot carry.";
    if (is_reserved(header))
        return "That header is one that only the proxy may set. Use the one that the host's API asks for, "
               "such as Authorization.";
    if (format && user)
        return "Give \"format\" or \"basic_user\", not both.";
    if (format && (!place || strstr(place + 1, PLACE) || has_control(format)))
        return "\"format\" must be one line that has {value} once, such as \"Bearer {value}\".";
    if (user && (strchr(user, ':') || has_control(user)))
        return "\"basic_user\" must have no colon and no control character.";
    return NULL;
}

int secrets_seal_headers(const char *tenant_id, json_t *headers, struct error *err)
{
    size_t i;
    json_t *header;
    json_array_foreach (headers, i, header) {
        const char *fault = find_fault(header, json_str(header, "name"));
        bool has_value = json_get(header, "value");
        if (has_value ? json_get(header, "secret") || json_get(header, "format")
                      : !json_get(header, "secret"))
            fault = "Give either \"value\", or \"secret\" with any \"format\".";
        if (fault)
            return fail(err, "invalid_request", "The header %s: %s", json_str(header, "name"), fault);
        if (has_value)
            stored_secret_seal_header(tenant_id, header);
        else if (!json_get(header, "format"))
            json_object_set_new(header, "format", json_string(PLACE));
    }
    return 0;
}

static void on_changed(struct call *call, const struct result *result)
{
    const char *subject = json_text(call->body, "subject");
    policy_wait(call, result,
                json_pack("{s:s,s:s,s:s}", "tenant_id", call->tenant_id, "secret",
                          json_str(call->params, "name"), "subject",
                          subject ? subject : json_str(call->params, "subject")));
}

void secrets_put(struct call *call)
{
    const char *fault = find_fault(call->body, json_str(call->body, "header"));
    if (fault) {
        call_refuse(call, "invalid_request", "%s", fault);
        return;
    }
    json_auto_t *value = json_take(call->body, "value");
    AUTO_FREE char *sealed =
        stored_secret_seal(&(struct stored_secret){call->tenant_id, json_str(call->body, "subject"),
                                                   json_str(call->params, "name")},
                           json_string_value(value));
    json_object_set_new(call->body, "sealed", json_string(sealed));
    call_query(call, on_changed);
}

void secrets_delete(struct call *call)
{
    call_query(call, on_changed);
}
