#include "paddock/base/stored_secret.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/secret.h"

/* Only the subject can hold a space, so it comes last. */
static char *context_of(const struct stored_secret *secret)
{
    return xprintf("secret %s %s %s", secret->tenant_id, secret->name, secret->subject);
}

char *stored_secret_seal(const struct stored_secret *secret, const char *value)
{
    AUTO_FREE char *context = context_of(secret);
    return secret_seal(context, value);
}

char *stored_secret_open(const struct stored_secret *secret, const char *sealed, struct error *err)
{
    AUTO_FREE char *context = context_of(secret);
    return secret_open(context, sealed, err);
}

/* paddock.headers_of gives it the same name in a policy. */
static char *name_of_header(const json_t *header)
{
    return xprintf("header:%s", json_str(header, "name"));
}

void stored_secret_seal_header(const char *tenant_id, json_t *header)
{
    char digest[SECRET_HEX_SIZE];
    json_auto_t *value = json_take(header, "value");
    AUTO_FREE char *name = name_of_header(header);
    AUTO_FREE char *sealed =
        stored_secret_seal(&(struct stored_secret){tenant_id, "", name}, json_string_value(value));
    AUTO_FREE char *context = xprintf("%s %s", name, tenant_id);
    secret_mac(context, json_string_value(value), json_string_length(value), digest);
    json_object_update_new(header, json_pack("{s:s,s:s}", "sealed", sealed, "digest", digest));
}

char *stored_secret_open_header(const char *tenant_id, const json_t *header, struct error *err)
{
    AUTO_FREE char *name = name_of_header(header);
    return stored_secret_open(&(struct stored_secret){tenant_id, "", name}, json_str(header, "sealed"), err);
}
