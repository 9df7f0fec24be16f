/* Erases from the store what the database has let go. */
#pragma once

/* Does nothing on a server that has no store. */
void collector_open(void);
/* Call it before offload_close. */
void collector_close(void);
