/* The skills that a sandbox shows, or should show, at /skills. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

struct skill {
    const char *name, *digest; /* each is safe in a file's name */
    const char *folder;        /* the one of its tar that is shown, or "" for all of it */
};

/* A zeroed list stands for "not known", and equals no other. */
struct skill_list {
    json_t *source; /* [{name, digest, folder?}], which holds the strings */
    struct skill *items;
    size_t count;
};

/* Keeps a reference to `source`. After a failure the list is zeroed. */
MUST_CHECK int skill_list_parse(json_t *source, struct skill_list *list, struct error *err);
struct skill_list skill_list_empty(void);
void skill_list_clear(struct skill_list *list);
bool skill_list_equal(const struct skill_list *a, const struct skill_list *b);
/* NULL if none has this name. */
const struct skill *skill_list_find(const struct skill_list *list, const char *name);
