/* Commands as the worker sees them: each is handed to a guest at most once, and reported to its end. */
#pragma once

#include "worker/sandbox/message.h"
#include "worker/sandbox/sandbox.h"

/* Takes the members of a /commands frame. Fails only if the command will never be reported. */
MUST_CHECK int command_submit(struct frame *frame, struct error *err);
/* Carries out an entry of a sync's `commands`. */
void command_reconcile(const json_t *order);
/* Whether the sandbox has this command, or may turn out to have it. */
bool command_may_run(const struct sandbox *sandbox, const char *id);
/* Gives `id` if it names a command that ran here lately, else NULL; and whether a person may be asked. */
const char *command_attribute(const struct sandbox *sandbox, const char *id, bool *interactive);

/* Output or an exit from the guest. Fails if no honest guest would have sent it. */
MUST_CHECK int command_take_event(struct sandbox *sandbox, const struct message *event,
                                  const struct frame *frame, struct error *err);
/* Takes over what a guest was running for the last worker. */
void command_adopt_all(struct sandbox *sandbox, const json_t *listed);
/* Reports the commands that the guest has, and if asked those that wait for it, as "lost" or "cancelled". */
void command_end_all(struct sandbox *sandbox, const char *state, bool waiting_too);
/* Frees them and reports nothing, for the next worker to adopt. */
void command_forget_all(struct sandbox *sandbox);
void command_close(void);
