/* The guest's memory of the last calls that carried an Idempotency-Key, which lets it carry out each only
 * once, whatever became of the server and the worker. It is plain data, so it may lie in shared memory.
 *
 * A call's stamp is the database's time of its first attempt. A call with no receipt is surely new only if
 * its stamp is later than that of every receipt that was dropped from the full table. */
#pragma once

#include "paddock/base/error.h"
#include "paddock/base/secret.h"

#define RECEIPTS_MAX 256

struct receipt {
    char id[SECRET_HEX_SIZE]; /* empty in a free place */
    json_int_t stamp;
    size_t result_size; /* for the table's owner; 0 at first */
};

/* Zeroed at first. */
struct receipts {
    struct receipt places[RECEIPTS_MAX];
    size_t added;
    json_int_t forgotten; /* the latest stamp of those that were dropped for room */
};

struct receipt *receipts_find(struct receipts *receipts, const char *id);
/* For a call that has no receipt. Fails with `outcome_unknown` if it may have had one. */
struct receipt *receipts_add(struct receipts *receipts, const char *id, json_int_t stamp, struct error *err);
/* For a call that changed nothing, and so may be tried again. Takes NULL. */
void receipts_drop(struct receipt *receipt);
