/* The newest state of each connection whose end the database does not have yet, in STATE_DIR/connections.
 *
 * The file is a row of slots, each with one JSON object or with zeros. It is written in place and never
 * synced, which takes microseconds. So it outlives the proxy and the worker, though not always the host. */
#pragma once

#include "paddock/base/error.h"

/* Takes the file. Calls `on_item` for each slot that the last proxy left in use, which takes the item. */
void journal_open(int file, void (*on_item)(long slot, json_t *item));

/* The slot that holds the item, or -1. */
long journal_add(const json_t *item);
void journal_replace(long slot, const json_t *item);
void journal_remove(long slot);
