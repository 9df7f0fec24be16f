/* Answering with a command's record and its output. */
#pragma once

#include "server/call/call.h"

/* The call must have a follower. `output` is what paddock.command_output gave, or NULL if the caller may not
 * see it. Both are borrowed. */
void output_reply(struct call *call, const json_t *record, const json_t *output);
