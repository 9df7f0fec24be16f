#include "server/api/keys.h"

static void on_made(struct call *call, const struct result *result)
{
    if (!json_flag(result->more, "replayed"))
        json_object_set_new(result->body, "key", json_string(call->state));
    call_reply_result(call, result);
}

void keys_create(struct call *call)
{
    char hash[SECRET_HEX_SIZE], *key = call_state(call, SECRET_KEY_SIZE, NULL);
    secret_new_key(key);
    secret_hash(key, hash);
    json_object_set_new(call->params, "new_key_hash", json_string(hash));
    call_query(call, on_made);
}
