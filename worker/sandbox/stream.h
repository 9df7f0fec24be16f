/* /stream: joins a server's link to a file helper or a port in the sandbox. */
#pragma once

#include "paddock/http/link_server.h"
#include "worker/sandbox/sandbox.h"

struct stream_events {
    /* Gives the sandbox that a stream's `sandbox` describes, or fails. */
    struct sandbox *(*on_described)(json_t *description, struct error *err);
    /* A sandbox has gained its first stream, or lost its last. */
    void (*on_busy_changed)(void);
};

/* `events` must outlive the stream. */
void stream_serve(struct link_request *request, const struct stream_events *events);
/* Closes the streams that have reached the guest, and dismisses the spare helpers. */
void stream_end_all(struct sandbox *sandbox);
