/* One run of a sandbox's container, as the loop sees it: launching or adopting it, and taking it down. */
#pragma once

#include "worker/sandbox/sandbox.h"

/* Takes the next step that the sandbox's state calls for. No job of its own may be running. */
void instance_advance(struct sandbox *sandbox);
/* Gives a blank's disk and folder the scope's name; its waiters are served once that is durable. */
bool instance_hand_over(struct sandbox *blank, const char *scope_id, json_int_t generation);
void instance_adopt(struct sandbox *sandbox);
/* Cuts the guest off and has the container removed. Commands that it had end in `state`; waiters stay. */
void instance_end(struct sandbox *sandbox, const char *state);
/* The same, but all commands are cancelled, and other waiters get `why`. */
void instance_cancel(struct sandbox *sandbox, const struct error *why);
void instance_release_waiters(struct sandbox *sandbox, const struct error *err);
/* Sets a member of the record, if there is one, for the next worker. Takes the value. */
void instance_note(struct sandbox *sandbox, const char *name, json_t *value);
/* Frees what the worker holds of the container, without stopping it. */
void instance_release(struct sandbox *sandbox);
