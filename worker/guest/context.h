/* Contexts and their cells. A context has a driver (code/driver.h) while it has a kernel, and gives it one
 * cell at a time. */
#pragma once

#include "paddock/protocol/frame.h"
#include "worker/guest/outbox.h"

#include <sys/resource.h>

struct cell_outcome {
    int exit_code;
    bool cancelled;    /* its context was ended */
    const char *error; /* why it never started, or NULL */
    struct outbox_cell facts;
};

struct cell;

/* Puts the command of this order in line, to write to `outbox`. `on_end` is called once, and never before
 * this returns. The cell is then gone. */
struct cell *context_add_cell(const struct frame *order, rlim_t tag, struct outbox *outbox,
                              void (*on_end)(void *arg, const struct cell_outcome *outcome), void *arg);
/* Says that the cell's outbox may have opened. */
void context_resume_cell(struct cell *cell);
/* Interrupts the cell, and kills its kernel if that does not end it. */
void context_stop_cell(struct cell *cell);
/* Kills the context of this name if it began before `epoch`, and cancels its cells. */
void context_end(const char *name, json_int_t epoch);
/* The id of the latest cell of the context whose processes have this tag, or NULL. */
const char *context_cell_of_tag(rlim_t tag);
