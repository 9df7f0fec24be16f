/* Reading and parsing a request's body. A large one is not read until the request has been counted against
 * its tenant's rate, its key has been found to allow it, and the tenant's budget of memory has room. */
#pragma once

#include "server/call/call.h"

#define BODY_MAX (16 * MIB)

/* `value` is borrowed. It is NULL if the text was refused, and `err` says why. */
typedef void body_step(struct call *call, json_t *value, const struct error *err);

/* Reads the whole body, of at most `limit` bytes, into call->data. A refusal is answered here. */
void body_read(struct call *call, size_t limit, call_step *next);
/* For a handler that reads a stream of messages: whether one of this size needs body_admit. */
bool body_is_large(size_t size);
/* Counts such a message as a request, and waits for room. Give the room back with call_charge. */
void body_admit(struct call *call, size_t size, call_step *next);
/* Drains `text`, and parses it with jansson's `flags`. `next` may be called at once, and is not called if the
 * call is over by then. */
void body_parse(struct call *call, struct evbuffer *text, size_t flags, body_step *next);
