#include "server/api/webhooks.h"

#include "server/call/call_query.h"
#include "server/webhooks/webhook_secret.h"
#include "server/webhooks/webhook_url.h"

#define SECRET_SIZE 64

struct new_webhook {
    char secret[SECRET_SIZE];
};

static void on_made(struct call *call, const struct result *result)
{
    const struct new_webhook *webhook = CALL_CONTEXT(call, struct new_webhook);
    if (!result->replayed)
        json_object_set_new(result->body, "secret", json_string(webhook->secret));
    call_reply_result(call, result);
}

void webhooks_create(struct call *call)
{
    struct webhook_url url;
    struct error err;
    char id[ID_SIZE];
    AUTO_FREE char *normal = webhook_url_parse(json_str(call->body, "url"), &url, &err);
    if (!normal) {
        call_fail(call, &err);
        return;
    }
    struct new_webhook *webhook = CALL_CONTEXT_NEW(call, struct new_webhook, NULL);
    id_random(id);
    AUTO_FREE char *secret = webhook_secret_new(), *sealed = webhook_secret_seal(call->tenant_id, id, secret);
    snprintf(webhook->secret, sizeof webhook->secret, "%s", secret);
    json_object_set_new(
        call->params, "webhook",
        json_pack("{s:s,s:s,s:s,s:s}", "id", id, "url", normal, "host", url.host, "sealed", sealed));
    call_query(call, on_made);
}
