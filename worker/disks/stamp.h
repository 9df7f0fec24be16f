/* A disk's file bears the revision at which it was last saved or fetched. So the database can recognize an
 * older file, such as one from a backup of the state folder, and does not let it take the place of a later
 * checkpoint. */
#pragma once

#include "paddock/base/error.h"

/* -1 if it has none, as when it was copied without its attributes. Does not block. */
json_int_t stamp_read(const char *path);
/* On an open file, which the caller syncs. If there is no room for it, the file is left with none. */
void stamp_put(int fd, json_int_t revision);
/* The same, durably. */
MUST_CHECK int stamp_save(const char *path, json_int_t revision, struct error *err);
