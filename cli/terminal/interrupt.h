/* Ctrl-C, SIGTERM and SIGHUP, for commands that have something to undo. */
#pragma once

/* From now on they are counted and end nothing, and SIGPIPE is ignored. */
void interrupt_catch(void);
int interrupt_count(void);
