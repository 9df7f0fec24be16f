/* Erases from the store what the database has let go. */
#pragma once

void collector_open(void);
/* Call it before offload_close. */
void collector_close(void);
