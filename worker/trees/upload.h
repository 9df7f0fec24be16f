/* Stores a captured tree: only the blobs that the tenant lacks, in packs. */
#pragma once

#include "worker/trees/capture.h"

/* It releases the view, and closes the capture's root, as soon as it has a copy of all that it must send.
 * `facts` is NULL unless the job makes a snapshot. Gives the database's answer, which is then the snapshot's
 * record, or NULL. */
json_t *upload_tree(struct view *view, struct capture *capture, json_t *facts, struct error *err);
