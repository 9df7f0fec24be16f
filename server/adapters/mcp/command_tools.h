/* The steps of the tools that run and follow commands. */
#pragma once

#include "server/call/call.h"

void command_tools_run(struct call *call);
void command_tools_run_code(struct call *call);
/* Polls or cancels the command that the arguments name. */
void command_tools_follow(struct call *call);
