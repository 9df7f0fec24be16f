/* The routes of commands. */
#pragma once

#include "server/call/call.h"

/* `own_url` is where workers can reach this very server, or NULL. */
void commands_use_url(const char *own_url);

void commands_create(struct call *call);
void commands_create_cell(struct call *call);
void commands_get(struct call *call);
void commands_events(struct call *call);
void commands_output(struct call *call);
void commands_cancel(struct call *call);
void commands_stdin(struct call *call);
void commands_signal(struct call *call);
void commands_pid(struct call *call);
void commands_resize(struct call *call);
