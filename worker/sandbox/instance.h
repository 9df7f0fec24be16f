/* One run of a sandbox's container, as the loop sees it: launching or adopting it, and taking it down. */
#pragma once

#include "worker/sandbox/sandbox.h"

/* Takes the next step that the sandbox's state calls for. It must have no job. */
void instance_advance(struct sandbox *sandbox);
/* Gives a blank, with its disk and folder, the scope's name. Its waiters are served once that is durable. */
bool instance_hand_over(struct sandbox *blank, const struct description *wanted);
void instance_adopt(struct sandbox *sandbox);
/* A container that runs is kept, under the new number. */
void instance_set_generation(struct sandbox *sandbox, json_int_t generation);

/* Cuts the guest off and has the container removed. Commands that it had end in `state`; waiters stay. */
void instance_end(struct sandbox *sandbox, const char *state);
/* The same, but all commands are cancelled, and other waiters get `why`. */
void instance_cancel(struct sandbox *sandbox, const struct error *why);
/* The same again, and the scope's disk is removed too. */
void instance_erase(struct sandbox *sandbox, const struct error *why);
/* Carries out sandbox_fail. */
void instance_fail(struct sandbox *sandbox, const char *why);
/* Removes a ready one whose memory the host needs. Its commands end as if the kernel had killed them. */
void instance_end_for_memory(struct sandbox *sandbox);
/* Frees what the worker holds of the container, without stopping it. */
void instance_release(struct sandbox *sandbox);
