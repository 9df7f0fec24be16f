/* Tries the bucket when the server starts, and logs what is wrong with it. Nothing waits for the outcome. */
#pragma once

/* Writes, reads and removes a small object, again and again until that works. */
void s3_probe_open(void);
void s3_probe_close(void);
