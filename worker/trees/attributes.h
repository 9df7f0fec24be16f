/* A file's extended attributes, and the marks that an overlay keeps in them.
 *
 * The marks are `trusted.` attributes, which no sandbox can set. They travel in members of their own, and no
 * other attribute of that class is ever read or written. */
#pragma once

#include "paddock/manifest/manifest.h"

/* Both give -1 with errno set. For a link or a special file, `fd` is opened with O_PATH. */
MUST_CHECK int attributes_read(int fd, struct manifest_entry *entry);
MUST_CHECK int attributes_write(int fd, const struct manifest_entry *entry);
/* Whether a file has room for the entry's attributes and marks. */
bool attributes_fit(const struct manifest_entry *entry);
