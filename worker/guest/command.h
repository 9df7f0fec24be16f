/* The life of a command inside the sandbox: from the worker's order until its exit is acknowledged. */
#pragma once

#include "paddock/protocol/frame.h"

#include <stdbool.h>
#include <sys/types.h>

void command_run(const struct frame *order);
void command_cancel(const char *id);
/* Lowers its cap to the output so far. */
void command_truncate(const char *id);
void command_acknowledge(const char *id, json_int_t seq);
/* Carries out stdin, signal, resize or pid. Gives a new object, or NULL. */
json_t *command_control(const struct frame *order, struct error *err);
/* Any process that was reaped, with its status from wait. */
void command_reaped(pid_t pid, int status);
/* The id of the command that a process descends from, even if that command has lately ended; or NULL. */
const char *command_of_process(pid_t pid);
/* Whether this is the only command that runs, and is no cell. */
bool command_runs_alone(const char *id);

/* For a new worker: the commands that it must adopt, and then what is unacknowledged. */
json_t *command_list(void);
void command_resend(void);
