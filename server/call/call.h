/* One operation under way, from its validated input to its answer.
 *
 * A handler is a list of steps, each started by the last: call_query, worker_call, wait_for, call_reply. A
 * call lives while its client waits or a step is pending. If the client leaves, pending steps still run (a
 * recorded command must still reach its worker), waits end, and answers go nowhere. */
#pragma once

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/secret.h"
#include "paddock/http/server.h"
#include "server/base/budget.h"
#include "server/call/route.h"
#include "server/database/database.h"

typedef void call_step(struct call *call);
typedef void call_query_step(struct call *call, const struct result *result);

/* Where the answers of a sub-call go. Each callback gets the parent call. */
struct call_sink {
    /* Called once, last. `err` is NULL on success; `body` is borrowed, and NULL after events or for a 204. */
    void (*on_reply)(struct call *parent, const struct error *err, json_t *body);
    /* If set, the sub-call is asked to stream, and its events come here. `data` is borrowed. */
    void (*on_event)(struct call *parent, const char *name, json_t *data);
    /* If set, an upload's body is streamed: this says that `upload` has room for helper_send, until
     * helper_send_end. */
    void (*on_room)(struct call *parent, struct call *upload);
};

/* Tells a module that keeps something for a call, such as a wait, when the call has gone. */
struct call_hook {
    call_step *on_gone;
    SLIST_ENTRY(call_hook) link;
};

/* call.c has the table of which may follow which. */
enum call_state {
    CALL_OPEN,           /* nothing of its answer has been sent */
    CALL_QUEUED,         /* a sub-call that will start on a later turn of the loop */
    CALL_SENDING_BYTES,  /* since call_stream */
    CALL_SENDING_EVENTS, /* since call_events_begin */
    CALL_UPGRADED,       /* its connection has become a tunnel */
    CALL_ANSWERED,       /* its whole answer is on the way */
    CALL_GONE, /* the answer was delivered, or nobody wants it. Only pending steps keep the call alive */
};

struct call {
    const struct route *route;
    struct http_request *http; /* NULL in a sub-call, and once the client has gone */
    json_t *params;            /* path, query and header parameters; a header's name is in snake case */
    json_t *body;              /* an object, never NULL */
    struct evbuffer *data;     /* the body of a ROUTE_RAW call, or of an upload in a sub-call */
    bool wants_events;
    bool from_listed_origin; /* its Origin is one that --cors-origin names */
    bool paid;               /* the tenant's quota of requests a second has counted it */
    char request_id[ID_SIZE];
    char key_hash[SECRET_HEX_SIZE];
    char tenant_id[ID_SIZE]; /* empty for the operator */

    /* The handler's own. */
    void *context;       /* see CALL_CONTEXT_NEW */
    call_step *on_gone;  /* the client left, or has its whole answer */
    call_step *on_drain; /* all that was streamed has been sent */
    /* Answers a failure in another protocol's words, in place of a problem document. */
    void (*word_error)(struct call *call, const struct error *err);

    /* Only call/ changes these. */
    TAILQ_ENTRY(call) link;
    enum call_state state;
    int holds, status;
    unsigned queries; /* sent to api.call so far */
    double started;
    const char *context_type;
    call_step *start, *clear, *on_reserved;
    struct budget_claim claim;
    SLIST_HEAD(, call_hook) hooks;
    struct call *parent;
    struct call_sink sink;
    TAILQ_HEAD(, call) children;
    struct evbuffer *stream;
    struct timer *timer;               /* starts a sub-call, sends heartbeats, and at last frees the call */
    struct body_reading *reading;      /* belongs to body.c */
    struct wait *wait;                 /* belongs to wait.c */
    struct access_watch *access_watch; /* belongs to access_watch.c */
    json_t *idempotency;
};

/* Gives the call its context: a zeroed struct of this type, in which the handler keeps what its steps share.
 * `clear`, if not NULL, frees what the struct points to. A call gets a context at most once, and every use
 * must name the same type; both are asserted. */
#define CALL_CONTEXT_NEW(call, type, clear) ((type *)call_context_new(call, #type, sizeof(type), clear))
#define CALL_CONTEXT(call, type) ((type *)call_context(call, #type))
void *call_context_new(struct call *call, const char *type, size_t size, call_step *clear);
void *call_context(const struct call *call, const char *type);

/* Whether the call has been answered or has gone, so that no other answer would count. */
bool call_is_over(const struct call *call);

/* A call for this request, which it then owns. It has no route yet. */
struct call *call_new(struct http_request *http);
/* Ends a call that was made with no request, and its sub-calls. */
void call_drop(struct call *call);
/* Makes a call act under another's key, tenant and request id. */
void call_inherit(struct call *call, const struct call *from);
/* Makes `child` a sub-call. `start` runs on a later turn of the loop, unless the parent has gone by then. */
void call_adopt(struct call *parent, struct call *child, call_step *start);
/* The hook is borrowed until it has been called. The call must not have gone. */
void call_add_hook(struct call *call, struct call_hook *hook);
/* Keep the call alive across a callback of the handler's own. It is freed on a later turn of the loop. */
void call_hold(struct call *call);
void call_release(struct call *call);

/* Waits until the tenant's budget of memory has room for `size` bytes, which the call then holds until it
 * ends. `next` may be called at once. A refusal is answered here. */
void call_reserve(struct call *call, size_t size, call_step *next);
/* Says that the call holds `size` bytes from now on, without waiting. */
void call_charge(struct call *call, size_t size);

/* A step that answers with the result. */
void call_reply_result(struct call *call, const struct result *result);

/* Only the first answer counts. `body` is borrowed, and may be NULL. A large one is printed on a thread, so
 * it must not be changed afterwards. */
void call_reply(struct call *call, int status, json_t *body);
/* The same for a GET over HTTP whose JSON is text already. */
void call_reply_printed(struct call *call, int status, const void *json, size_t size);
/* After a stream has begun, these send an `error` event or break the connection. */
void call_fail(struct call *call, const struct error *err);
void call_fail_with(struct call *call, const struct error *err, json_t *extra);
void call_refuse(struct call *call, const char *code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void call_header(struct call *call, const char *name, const char *value);

/* A streamed answer over HTTP: add to the buffer, then call_flush; end with call_end. NULL if the client is
 * gone, and the buffer is invalid from on_gone onwards. */
struct evbuffer *call_stream(struct call *call, int status, const char *type, uint64_t size);
void call_flush(struct call *call);
/* Server-sent events, with heartbeats. The first one begins the stream; `id` may be NULL. Takes `data`. */
void call_events_begin(struct call *call);
void call_event(struct call *call, const char *id, const char *name, json_t *data);
/* The same for large data, which is borrowed, and was printed as `text` on a thread. */
void call_event_printed(struct call *call, const char *id, const char *name, json_t *data, const char *text);
/* Bytes streamed and not yet sent. While there are many, wait for on_drain. */
size_t call_backlog(const struct call *call);
void call_end(struct call *call);
/* Answers 101, as http_upgrade does. `on_socket` gets the call. */
void call_upgrade(struct call *call, const char *protocol,
                  void (*on_socket)(void *call, int fd, const void *early, size_t size));

/* With `wanted`, every request is logged; otherwise only those that fail with 5xx. */
void call_log_all(bool wanted);
/* The calls that have not been freed. */
size_t call_count(void);
