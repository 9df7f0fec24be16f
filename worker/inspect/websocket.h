/* Masks secrets in the frames that a WebSocket server sends, also when one is split between fragments. Every
 * frame keeps its size and its place. */
#pragma once

#include "worker/inspect/mask.h"

#include "paddock/base/error.h"

#include <event2/buffer.h>

struct websocket;
/* Borrows `out`. `secrets` is as for mask_new. */
struct websocket *websocket_new(json_t *secrets, struct evbuffer *out);
/* Takes NULL. */
void websocket_free(struct websocket *websocket);

/* As mask_set. */
void websocket_set_secrets(struct websocket *websocket, json_t *secrets);

/* Fails on a frame whose contents cannot be seen, such as a compressed one. */
MUST_CHECK int websocket_take(struct websocket *websocket, struct evbuffer *in);
