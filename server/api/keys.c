#include "server/api/keys.h"

#include "server/call/call_query.h"

struct new_key {
    char text[SECRET_KEY_SIZE];
};

static void on_made(struct call *call, const struct result *result)
{
    const struct new_key *key = CALL_CONTEXT(call, struct new_key);
    if (!result->replayed)
        json_object_set_new(result->body, "key", json_string(key->text));
    call_reply_result(call, result);
}

void keys_create(struct call *call)
{
    struct new_key *key = CALL_CONTEXT_NEW(call, struct new_key, NULL);
    char hash[SECRET_HEX_SIZE];
    secret_new_key(key->text);
    secret_hash(key->text, hash);
    json_object_set_new(call->params, "new_key_hash", json_string(hash));
    call_query(call, on_made);
}
