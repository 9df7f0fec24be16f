#include "paddock/base/variables.h"

#include "paddock/base/memory.h"
#include "paddock/base/secret.h"

#include <string.h>

void variables_seal(const char *tenant_id, json_t *env)
{
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        if (!json_is_string(value))
            continue;
        char hash[SECRET_HEX_SIZE];
        AUTO_FREE char *context = xprintf("variable %s %s", tenant_id, name);
        AUTO_FREE char *sealed = secret_seal(context, json_string_value(value));
        secret_mac(context, json_string_value(value), json_string_length(value), hash);
        json_object_set_new(env, name, json_sprintf("%s.%s", hash, sealed));
    }
}

int variables_open(const char *tenant_id, json_t *env, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        AUTO_FREE char *context = xprintf("variable %s %s", tenant_id, name);
        AUTO_FREE char *text = secret_open(
            context,
            json_string_length(value) > SECRET_HEX_SIZE ? json_string_value(value) + SECRET_HEX_SIZE : "",
            err);
        if (!text)
            return -1;
        json_object_set_new(env, name, json_string(text));
    }
    return 0;
}
