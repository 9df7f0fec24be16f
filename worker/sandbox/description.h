/* What a server says should be running for a scope: `sandbox` in docs/protocols.md. */
#pragma once

#include "worker/network/policy.h"
#include "worker/runtime/plan.h"

#define AUTO_DESCRIPTION __attribute__((cleanup(description_release_local)))

/* It never changes, and is freed when its last holder releases it. */
struct description {
    int holders;
    json_t *source; /* holds the strings */
    const char *scope_id, *tenant_id;
    json_int_t generation, stale_generation, as_of;
    bool has_disk;
    char image[IMAGE_DIGEST_SIZE];
    bool strict;
    struct limits limits;
    char kind[RECORD_KIND_SIZE]; /* those three as text: only a container of the same kind will do */
    struct memories memories;
    const char *base, *template; /* as in a plan */
    struct skill_list skills;
    bool sudo;
    json_t *env; /* an object of strings */
    struct policy *network;
    bool has_services;
};

/* A missing or mistyped member is an error, and so is an id that would not be safe in a path. */
struct description *description_parse(json_t *source, struct error *err);
/* For the pool: the image, profile, limits and trees of `like`, and nothing else of its scope. */
struct description *description_of_blank(const struct description *like);
/* Whether a blank of that description will do for the scope. */
bool description_fits(const struct description *blank, const struct description *wanted);

struct description *description_hold(struct description *description);
/* Takes NULL. */
void description_release(struct description *description);
void description_release_local(struct description **description);
