/* A client's request, as it is judged and as the origin gets it. It is written afresh, so that the origin
 * cannot read it otherwise than the proxy did. */
#pragma once

#include "paddock/http/message.h"

/* A header that the proxy sets, in place of the client's of that name. */
struct credential {
    const char *header, *value;
};

/* What the proxy does to a request that it lets through. */
struct treatment {
    const struct credential *credentials;
    size_t credential_count;
    json_t *masks; /* as for mask_new: what the response must not show */
    bool guarded;  /* it has a secret or was judged by its path, so no header may send it elsewhere */
};

/* Fails, with a refusal's reason as the code, unless it is an ordinary request to this host and port. */
MUST_CHECK int request_check(const struct message_head *head, const char *host, int port, struct error *err);
/* Whether it is TRACE, or asks to be taken for it. */
bool request_is_trace(const struct message_head *head);
/* The name of a header or parameter by which some servers would take it for another method or path, or NULL.
 */
const char *request_find_override(const struct message_head *head);
bool request_wants_websocket(const struct message_head *head);
/* Whether it is the empty request with which Git tries its credentials, before it sends one of over 1 MiB. */
bool request_is_git_probe(const struct message_head *head);
/* Whether a server that answers with `status` may have left the body unread. Some servers then read that body
 * as the start of another request, which no rule has judged, and which would get the next one's secret. */
bool request_body_may_be_unread(const struct message_head *head, int status);

void request_write_head(const struct message_head *head, const char *authority,
                        const struct treatment *treatment, struct evbuffer *out);
