/* A connection to the proxy, from the worker or from a guest: frames, which may bring a descriptor. Their
 * kinds are listed in docs/protocols.md. */
#pragma once

#include "paddock/base/memory.h"
#include "paddock/protocol/frame.h"

#include <stdbool.h>
#include <stdint.h>

#define CONDUIT_WORKER_FRAME_MAX (64 * MIB)

struct conduit_events {
    /* If it fails, no more frames follow, and `on_end` does. */
    int (*on_frame)(void *arg, const struct frame *frame, struct error *err);
    /* Called once, from the loop. It may free the conduit. */
    void (*on_end)(void *arg, const char *why);
    size_t frame_max;
    bool takes_descriptors;
};

/* Takes the socket, and borrows `events`. */
struct conduit *conduit_new(int socket, const struct conduit_events *events, void *arg);
/* Takes NULL. */
void conduit_free(struct conduit *conduit);

/* Takes `head`. It goes out at the end of this turn of the loop. */
void conduit_send(struct conduit *conduit, json_t *head, const void *data, size_t size);
/* The same for one that can wait, so that many frames wake the other side once. */
void conduit_send_within(struct conduit *conduit, double seconds, json_t *head, const void *data,
                         size_t size);
/* Takes a descriptor, which arrives no later than the next frame does. */
void conduit_pass(struct conduit *conduit, int fd);
/* The oldest that has arrived, which is the caller's to close, or -1. */
int conduit_take_descriptor(struct conduit *conduit);

/* Sends now what the socket takes, and says whether that was all. */
bool conduit_flush(struct conduit *conduit);
/* Reads now what has arrived. */
void conduit_catch_up(struct conduit *conduit);
/* These two work without the loop, and give up after `seconds` with no progress. One sends and reads until
 * `is_done` or the end, and the other only sends. */
void conduit_wait(struct conduit *conduit, bool (*is_done)(void), int seconds);
void conduit_drain(struct conduit *conduit, int seconds);

size_t conduit_unsent_descriptors(const struct conduit *conduit);
/* How many have ever been sent. */
uint64_t conduit_sent_descriptors(const struct conduit *conduit);
