/* The worker's heartbeat: tells a server what is here, and carries out the orders that come back. */
#pragma once

/* `url` is where servers reach this worker. */
void sync_open(const char *url);
void sync_close(void);

void sync_now(void);
/* Syncs soon, if the sandboxes with open streams then differ from those last reported. */
void sync_busy_changed(void);
/* What servers must present; NULL before the first sync. */
const char *sync_token(void);
