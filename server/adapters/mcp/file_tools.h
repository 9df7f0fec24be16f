/* The steps of the tools that work on files. */
#pragma once

#include "server/call/call.h"

void file_tools_read(struct call *call);
void file_tools_write(struct call *call);
void file_tools_edit(struct call *call);
/* Lists, globs or greps. */
void file_tools_find(struct call *call);
