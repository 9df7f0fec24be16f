/* The response to one request, on its way from the origin to the client, with the secrets masked. After an
 * upgrade it goes on as the server's half of a WebSocket. */
#pragma once

#include "paddock/http/message.h"

struct response;

struct response_progress {
    int status; /* 0 until the final head has gone to the client */
    bool done;  /* all of it has */
    bool client_reusable, origin_reusable;
};

/* Borrows `request` and `out`. `masks` is as for mask_new. */
struct response *response_new(const struct message_head *request, json_t *masks, struct evbuffer *out);
/* Takes NULL. */
void response_free(struct response *response);

/* It hides these too, in place of those of an earlier call. Gives false if it was made with no masks. */
bool response_mask_too(struct response *response, json_t *masks);

/* Takes what it can of `in`, which has `ended` if no more will come. It stops when `out` has about `room`
 * bytes. The error's detail is for the sandbox, and so quotes nothing of the response. */
MUST_CHECK int response_take(struct response *response, struct evbuffer *in, bool ended, size_t room,
                             struct error *err);
const struct response_progress *response_progress(const struct response *response);
/* Whether it stopped for lack of room, and still has input to decompress. */
bool response_is_behind(const struct response *response);
