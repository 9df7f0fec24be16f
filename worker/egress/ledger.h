/* One sandbox's rows for reporting.egress, on their way to the database. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct ledger *ledger_new(void);
/* The ledger is freed once its last row has been delivered. */
void ledger_release(struct ledger *ledger);
/* Frees the ledgers whose rows were never delivered. Call it after report_close. */
void ledger_close_all(void);

/* While it is false no connection may start, so the queue is bounded and nothing leaves unrecorded. */
bool ledger_has_room(const struct ledger *ledger);
/* Takes the `egress` item. */
void ledger_add(struct ledger *ledger, json_t *item);
