#include "server/call/once.h"

#include <string.h>

/* What is left to do when the database has answered. */
struct pending {
    struct call *call;
    struct once *once;
    call_query_step *next;
    int status; /* 0 for a failure */
    json_t *body;
    struct error failure;
};

void once_begin(struct once *once, const struct call *call, const struct result *result)
{
    if (!call->idempotency)
        return;
    once->order = json_pack("{s:O}", "id", json_get(call->idempotency, "hash"));
    json_object_update(once->order, json_get(result->more, "once"));
    once->counted = true;
}

bool once_is_repeat(const struct once *once)
{
    return json_flag(once->order, "repeat");
}

void once_add_content(struct once *once, const void *data, size_t size)
{
    if (!once->content) {
        once->content = must(EVP_MD_CTX_new());
        EVP_DigestInit(once->content, EVP_sha256());
    }
    EVP_DigestUpdate(once->content, data, size);
}

/* The streamed body's keyed hash, or JSON null if no body was streamed. */
static json_t *finish_content(struct once *once, const struct call *call)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    char hash[SECRET_HEX_SIZE];
    if (!once->content)
        return json_null();
    EVP_DigestFinal(once->content, digest, &size);
    EVP_MD_CTX_free(TAKE(once->content));
    secret_mac(json_str(call->idempotency, "hash"), digest, size, hash);
    return json_string(hash);
}

void once_replay(struct once *once, struct call *call, const json_t *earlier)
{
    json_auto_t *hash = finish_content(once, call);
    if (json_is_string(hash) && !json_equal(hash, json_get(earlier, "content_hash")))
        call_refuse(call, "conflict", "This Idempotency-Key was used with another body. Use a new key.");
    else
        call_reply(call, (int)json_int(earlier, "status"), json_get(earlier, "body"));
}

/* Takes `request`. */
static void tell(const struct call *call, const char *function, json_t *request, database_done *done,
                 void *arg)
{
    json_object_update_new(request, json_pack("{s:s,s:O}", "tenant_id", call->tenant_id, "hash",
                                              json_get(call->idempotency, "hash")));
    database_call(call->tenant_id, function, request, NULL, 0, done, arg);
}

static void ask(const char *function, json_t *request, database_done *done, const struct pending *pending)
{
    call_hold(pending->call);
    tell(pending->call, function, request, done, memcpy(xcalloc(sizeof *pending), pending, sizeof *pending));
}

static void on_committed(void *arg, const struct error *err, const struct result *result)
{
    AUTO_FREE struct pending *pending = arg;
    if (err)
        once_fail(pending->once, pending->call, err);
    pending->next(pending->call, err ? NULL : result);
    call_release(pending->call);
}

void once_commit(struct once *once, struct call *call, const char *guest, call_query_step *next)
{
    ask("attempt_commit", json_pack("{s:s?,s:o}", "guest", guest, "content_hash", finish_content(once, call)),
        on_committed, &(struct pending){call, once, .next = next});
}

/* If the database could not record the end, it still counts this attempt as one that may have acted. A repeat
 * then asks the guest. */
static void on_ended(void *arg, const struct error *err, const struct result *result)
{
    AUTO_FREE struct pending *pending = arg;
    if (pending->status)
        call_reply(pending->call, pending->status, pending->body);
    else
        call_fail(pending->call, &pending->failure);
    json_decref(pending->body);
    call_release(pending->call);
}

void once_reply(struct once *once, struct call *call, int status, json_t *body)
{
    if (once->counted)
        ask("attempt_end", json_pack("{s:i,s:O?}", "status", status, "body", body), on_ended,
            &(struct pending){call, .status = status, .body = json_incref(body)});
    else
        call_reply(call, status, body);
    once->counted = false;
}

void once_fail(struct once *once, struct call *call, const struct error *err)
{
    if (once->counted && !once->in_doubt)
        ask("attempt_end", json_object(), on_ended, &(struct pending){call, .failure = *err});
    else
        call_fail(call, err);
    once->counted = false;
}

void once_clear(struct once *once, const struct call *call)
{
    if (once->counted && !once->in_doubt)
        tell(call, "attempt_end", json_object(), NULL, NULL);
    json_decref(once->order);
    EVP_MD_CTX_free(once->content);
}
