/* What the next worker needs to adopt or remove a container, in STATE_DIR/run/SCOPE:
 *
 *     record.json   {scope_id, started_as, generation, image, runtime, token, skills, pid, oom_file}
 *     socket/       holds the socket that the guest dials
 *     skills/       is the sandbox's /skills
 *
 * The folder is made before the container and removed after it. Nothing is synced: no container survives the
 * host. */
#pragma once

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "worker/base/settings.h"

#define RECORD_PATH(scope_id, name) PATH("%s/run/%s/%s", settings.state_dir, scope_id, name)

/* A blank sandbox of the pool has an id that no scope can have, so its disk can never be taken for one's. */
void record_blank_id(char id[ID_SIZE]);
bool record_is_blank(const char *id);

json_t *record_new(const char *scope_id, json_int_t generation, const char *image);
/* Makes the folder, and saves the record in it. */
MUST_CHECK int record_create(const json_t *record, struct error *err);
MUST_CHECK int record_save(const json_t *record, struct error *err);
/* A record that is missing or damaged gives one that is enough to clean up. */
json_t *record_load(const char *scope_id);
/* The ids of the scopes that have a folder, as a new array, or NULL. */
json_t *record_list(struct error *err);
/* A listening, non-blocking socket for the scope's guest, or -1. */
MUST_CHECK int record_listen(const char *scope_id, struct error *err);
