/* What the API says about one name. */
#pragma once

#include "paddock/base/error.h"

#include <sys/types.h>

const char *entry_kind(mode_t mode);
/* Describes `name` in `folder`, whose whole path is `path`, without following it. NULL with errno set. */
json_t *entry_describe(int folder, const char *name, const char *path);
/* The same, as an operation's result. */
json_t *entry_of(const char *path, struct error *err);
/* Owners' names are read once for each call. */
void entry_forget_accounts(void);
