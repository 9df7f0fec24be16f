/* One sandbox's rows for reporting.egress, on their way to the database. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct ledger *ledger_new(void);
/* Its rows still get there. */
void ledger_release(struct ledger *ledger);
/* Frees what undelivered rows kept alive; after report_close. */
void ledger_close_all(void);

/* While it is false no connection may start, so the queue is bounded and nothing leaves unrecorded. */
bool ledger_has_room(const struct ledger *ledger);
/* Takes the `egress` item. */
void ledger_add(struct ledger *ledger, json_t *item);
