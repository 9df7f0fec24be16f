/* GET /stream: joins a server's connection to a file helper or a port in the sandbox. */
#pragma once

#include "paddock/http/server.h"
#include "worker/sandbox/sandbox.h"

struct stream_events {
    /* Gives the sandbox that a stream's `sandbox` describes, or fails. */
    struct sandbox *(*on_described)(json_t *description, struct error *err);
    /* A sandbox has gained its first stream, or lost its last. */
    void (*on_busy_changed)(void);
};

/* `events` must outlive the stream. */
void stream_serve(struct http_request *request, const struct stream_events *events);
/* Closes the streams that have reached the guest. */
void stream_end_all(struct sandbox *sandbox);
