/* Keeps a helper from overwriting a file in place while another is sending it. The locks are on bytes of the
 * helpers' shared file, one for each inode, so they never meet a command's own. A helper has one at a time.
 */
#pragma once

#include <stdbool.h>

void readers_open(int shared_file);
/* Waits for a writer of this open file, and keeps writers out until readers_leave or the helper's end. */
void readers_join(int file);
/* For a writer. False if a reader has not finished after a short wait. */
bool readers_exclude(int file);
/* Keeps errno. */
void readers_leave(void);
