/* Joins this process's standard streams to a command in a sandbox, until it ends. */
#pragma once

#include "cli/client/client.h"

struct attach_mode {
    bool input;                 /* forward standard input */
    bool terminal;              /* the command has one: make ours raw, and pass on its size */
    bool owned;                 /* cancel the command if we are interrupted, or cannot go on */
    bool record;                /* print the record at the end, as JSON, in place of the output */
    const char *results_folder; /* where a cell's pictures are saved, or NULL */
};

/* Returns the command's exit code, or -1. */
int attach_command(struct client *client, const char *id, struct attach_mode mode, struct error *err);
/* {cols, rows} of our terminal. */
json_t *attach_terminal_size(void);
