/* What the E2B handlers share. An authenticated call's `params` name its `scope`, and for a sandbox's own
 * traffic the `paddock_owner`, `paddock_thread` and `user` to act as. */
#pragma once

#include "server/adapters/e2b/e2b.h"
#include "server/call/body.h"

/* Marks the scopes that were made as E2B sandboxes. */
#define E2B_THREAD_PREFIX "e2b-"

typedef void e2b_step(struct call *call, const struct error *err, json_t *body);

/* `params` (taken, and may be NULL) with the call's own added. With an `id` they name no scope, and the owner
 * alone ties the operation to it. */
json_t *e2b_params(const struct call *call, json_t *params);
/* call_sub with those parameters. */
void e2b_sub(struct call *call, const char *operation, json_t *params, json_t *body, e2b_step *next);
/* The query's parameters, decoded. They may hold any bytes. */
json_t *e2b_query(const struct call *call);
/* A sandbox's id: its scope's, without dashes. */
json_t *e2b_sandbox_id(const char *scope_id);
/* The reverse. Text that is no such id is passed on, and the native operation refuses it. */
json_t *e2b_scope_id(const char *id);
/* A scope as a sandbox's record. */
json_t *e2b_describe(const struct call *call, const json_t *scope);
/* The `timeout` in the call's body, or its default, as a time to live. */
json_t *e2b_ttl(const struct call *call);
/* A thread for a new sandbox. */
json_t *e2b_new_thread(void);
/* The `network` and `headers` of a scope, for E2B's `network` and `allow_internet_access`. Either may be
 * NULL. */
json_t *e2b_network_settings(const json_t *network, const json_t *internet, struct error *err);
/* False for a missing member, and for null, false, and an empty string, list or object. */
bool e2b_asks_for(const json_t *value);
/* Takes E2B's team and default tag off the template's name in this member, if there is one. */
void e2b_shorten_template(json_t *holder, const char *member);
/* Looks for a template of this name or id, which may be NULL, or end in @VERSION. `next` asks
 * e2b_template_kind. */
void e2b_find_template(struct call *call, const json_t *name, e2b_step *next);
/* What an E2B template's name means here: "template", or else "image". NULL if it has answered a failure. */
const char *e2b_template_kind(struct call *call, const struct error *err, const json_t *page);
/* A file's record as E2B's entry. */
json_t *e2b_entry(const json_t *file);
/* An E2B path, which may be relative or missing, as a native one. */
json_t *e2b_path(const json_t *path);

/* Answers a failure in the format of the call's route. Beside the native codes it knows `unimplemented`,
 * `unsupported_type`, `no_process`, `already_exists` and `deadline_exceeded`. */
void e2b_word_error(struct call *call, const struct error *err);
/* Answers `err` unless it is NULL, and returns whether it did. */
bool e2b_failed(struct call *call, const struct error *err);
/* The same for the outcome of scope_get. It also answers a failure if the scope is paused. */
bool e2b_away(struct call *call, const struct error *err, const json_t *scope);
/* Answers 200, and takes `body`. */
void e2b_reply(struct call *call, json_t *body);
/* A step that answers {}. */
e2b_step e2b_reply_empty;
/* One that answers 204. */
e2b_step e2b_reply_done;
/* Answers with a native page's items, each as `describe` gives it. Those for which that is NULL are left out.
 */
void e2b_reply_page(struct call *call, const json_t *page,
                    json_t *(*describe)(const struct call *call, const json_t *item));

/* Reads a streaming call's one message into call->body. A refusal is answered here. `keepalive` (taken) is
 * the message that fills silences. */
void e2b_stream_open(struct call *call, json_t *keepalive, call_step *next);
/* Takes a whole frame of this size from `in`, and parses it. `next` begins with e2b_stream_refuses, which
 * returns whether the frame is no message, and has then answered. */
void e2b_stream_parse(struct call *call, struct evbuffer *in, size_t size, body_step *next);
bool e2b_stream_refuses(struct call *call, const json_t *message, const struct error *err);
/* The client's deadline in seconds, or 0. */
double e2b_stream_timeout(const struct call *call);
/* Ends the stream at that deadline. */
void e2b_stream_limit(struct call *call);
/* Adds a frame, unless the client has gone or has had the last. This and e2b_stream_end need no opening. */
bool e2b_stream_add(struct call *call, int flags, const json_t *message);
/* Takes the message. */
void e2b_stream_send(struct call *call, json_t *message);
/* Takes `error`, which is NULL on success. */
void e2b_stream_end(struct call *call, json_t *error);

/* Finds the command that the body's `process` selects, in `state` if that is not NULL. */
void e2b_find_process(struct call *call, const char *state, e2b_step *next);
/* The command in the answer to that, or NULL if the call has been refused. */
json_t *e2b_found_process(struct call *call, const struct error *err, const json_t *page);
/* Decodes the message's `input` into call->data. Returns false if it has refused the call. */
bool e2b_take_input(struct call *call, const json_t *message);
