/* What a function in schema `api` answers; see paddock.answer. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* All of it is borrowed. */
struct result {
    int status;    /* 0 if the function gave none */
    json_t *body;  /* the public answer; with an error, more members for the problem document */
    json_t *more;  /* for the server alone: an object or NULL, which the handler parses with json_parse */
    bool replayed; /* it repeats an earlier call with the same Idempotency-Key, and nothing was done */
    const unsigned char *data;
    size_t size;

    const char *effects; /* topics and pokes, with spaces between them; NULL if there are none */
    json_t *poke_policy; /* the network policy to send with those pokes, or NULL */
};

/* Fills in all but the data. A member that is unknown or mistyped is an error. */
MUST_CHECK int result_parse(const json_t *answer, struct result *result, struct error *err);
