/* The free room of the state folder's file system, less a margin that is never lent. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Negative once the margin is being used. */
off_t host_room(void);
/* Whether it is a quarter of the file system, or 8 GiB. */
bool host_room_is_ample(off_t room);
/* Whether half of the margin is gone. */
bool host_room_is_short(off_t room);
/* Another program could take the margin too, so the worker holds a spare file. This frees the file when room
 * is short, which lets disks write out what they hold, and takes it again when there is plenty. */
void host_room_keep_spare(off_t room);
void host_room_close(void);
