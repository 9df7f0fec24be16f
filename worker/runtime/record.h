/* What the next worker needs to adopt or remove a container, in STATE_DIR/run/SCOPE:
 *
 *     record.json   the members of struct record
 *     socket/       holds the socket that the guest dials, and the time for which it was frozen
 *     asleep        is there while it sleeps (freezer.h)
 *     skills/       is the sandbox's /skills
 *     held/         has a link for each skill, which keeps its copy (skill_cache.h)
 *
 * The folder is made before the container and removed after it. Nothing is synced: no container survives the
 * host. */
#pragma once

#include "paddock/base/file.h"
#include "paddock/base/id.h"
#include "paddock/base/secret.h"
#include "worker/base/settings.h"
#include "worker/images/image.h"
#include "worker/runtime/skill_list.h"

#define RECORD_PATH(scope_id, name) PATH("%s/run/%s/%s", settings.state_dir, scope_id, name)
#define RECORD_KIND_SIZE 192
#define AUTO_RECORD __attribute__((cleanup(record_free_local)))

/* The numbers of a container's loop devices, or -1. */
struct devices {
    int disk, memories;
};

struct record {
    char scope_id[ID_SIZE];
    char started_as[ID_SIZE]; /* names the container; it differs from scope_id for one from the pool */
    char tenant_id[ID_SIZE], memories_id[ID_SIZE]; /* either may be empty */
    bool lacks_memories; /* it comes from the pool, and has yet to get them; it serves no call until then */
    json_int_t generation;
    char image[IMAGE_DIGEST_SIZE];
    char kind[RECORD_KIND_SIZE]; /* what it was started with, as in its description; empty if that is unknown
                                  */
    char token[SECRET_HEX_SIZE]; /* what its guest must show */
    char *runtime;
    struct skill_list skills;
    /* These are not known until it has been launched. */
    pid_t pid;
    char *oom_file;
    struct devices devices;
};

/* A blank sandbox of the pool has an id that no scope can have, so its disk can never be taken for one's. */
void record_blank_id(char id[ID_SIZE]);
bool record_is_blank(const char *id);

struct record *record_new(const char *scope_id, json_int_t generation, const char *image);
/* Takes NULL. */
void record_free(struct record *record);
void record_free_local(struct record **record);
/* Fills in the last three members from what container_launch gave. */
MUST_CHECK int record_note_launch(struct record *record, const json_t *launched, struct error *err);
/* Makes the folder, and saves the record in it. */
MUST_CHECK int record_create(const struct record *record, struct error *err);
MUST_CHECK int record_save(const struct record *record, struct error *err);
/* A record that is missing or damaged gives one that is enough to clean up. */
struct record *record_load(const char *scope_id);
/* The ids of the scopes that have a folder, as a new array, or NULL. */
json_t *record_list(struct error *err);
/* A listening, non-blocking socket for the scope's guest, or -1. */
MUST_CHECK int record_listen(const char *scope_id, struct error *err);
