/* One sandbox's rows for reporting.egress, on their way to the database. Each is in the journal until the
 * database has its end, so the next worker can report what this one did not. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* After report_open. Reports the rows that the last worker left. */
void ledger_open(void);
/* Frees what was never delivered. Call it after report_close and every ledger_release. */
void ledger_close(void);

struct ledger *ledger_new(void);
/* Its rows must have ended. The ledger is freed once the last has been delivered. */
void ledger_release(struct ledger *ledger);
/* While it is false no connection may start, so the queue is bounded and nothing leaves unrecorded. */
bool ledger_has_room(const struct ledger *ledger);

/* These three take an `egress` item. */

/* NULL if the journal cannot take it. The connection must then not go on. */
struct ledger_row *ledger_begin(struct ledger *ledger, json_t *item);
/* With `announce`, the database hears of it too. */
void ledger_update(struct ledger_row *row, json_t *item, bool announce);
/* `row` is NULL for a connection that was refused before it began one. */
void ledger_end(struct ledger *ledger, struct ledger_row *row, json_t *item);
