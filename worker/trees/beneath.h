/* The only way in which a job opens a tenant's paths: below a descriptor, and through no link. */
#pragma once

#include "worker/uplink/tree_job.h"

#define WORKSPACE "/workspace"

/* "" is the folder itself. Gives -1 with errno set. */
int beneath_open(int folder, const char *path, int flags);
/* The folder that has the path's last name, for calls that take a folder and a name. */
int beneath_parent(int folder, const char *path);
/* Whether the path, with its links followed, leads to something below the folder. */
bool beneath_resolves(int folder, const char *path);
/* Opens a snapshot's root, given the workspace. With `make`, what is missing is made, as the image's user's;
 * without, that fails with `file_not_found`. */
MUST_CHECK int beneath_root(const struct tree_job *job, int workspace, const char *root, bool make,
                            struct error *err);
