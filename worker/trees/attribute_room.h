/* How one file's extended attributes fit on a scope's disk.
 *
 * ext4 puts an attribute in the inode if it fits there, and otherwise in the one block that the file has for
 * them. So attributes that fitted in the order in which they were made may not fit in another order. */
#pragma once

#include "paddock/manifest/manifest.h"

/* Whether they fit in any order. */
bool attribute_room_is_ample(const struct attribute *all, size_t count);
/* Whether they fit in the best order. */
bool attribute_room_suffices(const struct attribute *all, size_t count);
/* Puts them in the best order: those that fill the inode best come first. */
void attribute_room_order(struct attribute *all, size_t count);
