/* One sandbox's rows for reporting.egress, on their way to the database. Each is in the journal until the
 * database has its end, so the next proxy can report what this one did not. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Takes the journal's file, and reports the rows that the last proxy left in it. */
void ledger_open(int journal);

struct ledger *ledger_new(void);
/* Its rows must have ended. The ledger is freed once the last has been delivered. */
void ledger_release(struct ledger *ledger);
/* While it is false no connection may start, so the queue is bounded and nothing leaves unrecorded. */
bool ledger_has_room(const struct ledger *ledger);

/* These three take an `egress` item. */

/* NULL if the journal cannot take it. The connection must then not go on. */
struct ledger_row *ledger_begin(struct ledger *ledger, json_t *item);
/* Writes the item to the journal. With `announce`, it is reported to the database too. */
void ledger_update(struct ledger_row *row, json_t *item, bool announce);
/* `row` is NULL for a connection that was refused before it began one. */
void ledger_end(struct ledger *ledger, struct ledger_row *row, json_t *item);
