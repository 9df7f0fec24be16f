/* The secrets of a network policy: the header that each becomes, and the forms in which a response could echo
 * it. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define SECRETS_MAX 64

struct secrets {
    struct secret {
        const char *name, *header; /* borrowed from the JSON, as are the next three */
        const char *variable;      /* gets a stand-in; may be NULL */
        const json_t *hosts;
        const char *value;
        char *text; /* the header's */
        bool is_basic;
        bool is_plain; /* a scope's own header, which need not be a credential */
    } * items;
    size_t count;
};

/* `array` is NULL if there are none. An error's detail holds nothing of a value. */
MUST_CHECK int secrets_parse(const json_t *array, struct secrets *secrets, struct error *err);
void secrets_clear(struct secrets *secrets);

bool secret_is_for(const struct secret *secret, const char *host, int port);

/* A new list of what these secrets must be masked as, and for which hosts. It keeps the latest of `earlier`,
 * which may be NULL, since a host may echo a value that has been replaced. */
json_t *secrets_list_masks(const struct secrets *secrets, const json_t *earlier);
/* Of that list, a new array for mask_new, or NULL. A host that never had a secret cannot echo it, and must
 * not be able to try guesses against its mask. */
json_t *secrets_choose_masks(const json_t *list, const char *host, int port);
