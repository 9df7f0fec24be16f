/* Fetches templates before a scope needs them, one at a time, and only into room that the host can spare. */
#pragma once

/* Call it for each sync which says that some template is worth having. It asks a server which, now and then.
 */
void prefetch_consider(void);
/* Call it before job_close. */
void prefetch_close(void);
