#include "worker/guest/files/receipts.h"

#include <string.h>

struct receipt *receipts_find(struct receipts *receipts, const char *id)
{
    for (size_t i = 0; *id && i < RECEIPTS_MAX; i++)
        if (!strncmp(receipts->places[i].id, id, SECRET_HEX_SIZE))
            return &receipts->places[i];
    return NULL;
}

struct receipt *receipts_add(struct receipts *receipts, const char *id, json_int_t stamp, struct error *err)
{
    if (stamp <= receipts->forgotten) {
        fail(err, "outcome_unknown",
             "The sandbox does not remember whether the first call with this Idempotency-Key took effect. "
             "Check, and use a new key if it did not.");
        return NULL;
    }
    struct receipt *place = &receipts->places[receipts->added++ % RECEIPTS_MAX];
    if (place->stamp > receipts->forgotten)
        receipts->forgotten = place->stamp;
    *place = (struct receipt){.stamp = stamp};
    snprintf(place->id, sizeof place->id, "%s", id);
    return place;
}

void receipts_drop(struct receipt *receipt)
{
    if (receipt)
        *receipt = (struct receipt){0};
}
