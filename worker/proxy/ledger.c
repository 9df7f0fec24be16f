#include "worker/proxy/ledger.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "worker/proxy/journal.h"
#include "worker/proxy/parent.h"

#include <stdlib.h>

#define MAX_SANDBOX_ROWS 5000
#define MAX_WORKER_ROWS 50000
#define FEW_ROWS 100
#define LINGER_SECONDS 0.01 /* so that many rows wake the worker once */

struct ledger {
    size_t waiting; /* rows that have ended */
    bool released;
};

struct ledger_row {
    struct ledger *ledger;
    long slot;       /* in the journal, or -1 */
    bool announced;  /* an item that shows it as open has been reported */
    bool announcing; /* such an item is still queued */
};

static struct ledger *inherited; /* while the journal is being read */
static size_t all_waiting;

struct ledger *ledger_new(void)
{
    return xcalloc(sizeof(struct ledger));
}

void ledger_release(struct ledger *ledger)
{
    ledger->released = true;
    if (!ledger->waiting)
        free(ledger);
}

/* The last quarter of the worker's room is kept for sandboxes that have few rows waiting. */
bool ledger_has_room(const struct ledger *ledger)
{
    size_t share = all_waiting < (size_t)MAX_WORKER_ROWS / 4 * 3 ? MAX_SANDBOX_ROWS : FEW_ROWS;
    return ledger->waiting < share && all_waiting < MAX_WORKER_ROWS;
}

static struct ledger_row *row_new(struct ledger *ledger, long slot)
{
    struct ledger_row *row = xcalloc(sizeof *row);
    *row = (struct ledger_row){.ledger = ledger, .slot = slot};
    return row;
}

struct ledger_row *ledger_begin(struct ledger *ledger, json_t *item)
{
    long slot = journal_add(item);
    json_decref(item);
    return slot < 0 ? NULL : row_new(ledger, slot);
}

/* A connection's reports are stored in order, so this runs before on_ended frees the row. */
static void on_announced(void *arg, const json_t *item)
{
    struct ledger_row *row = arg;
    row->announcing = false;
}

void ledger_update(struct ledger_row *row, json_t *item, bool announce)
{
    journal_replace(row->slot, item);
    if (!announce || row->announcing) {
        json_decref(item);
        return;
    }
    row->announced = row->announcing = true;
    parent_report(&(struct report){
        .item = item, .linger = LINGER_SECONDS, .journaled = true, .on_durable = on_announced, .arg = row});
}

static void on_ended(void *arg, const json_t *item)
{
    AUTO_FREE struct ledger_row *row = arg;
    if (row->slot >= 0)
        journal_remove(row->slot);
    row->ledger->waiting--;
    all_waiting--;
    if (row->ledger->released)
        ledger_release(row->ledger);
}

/* A row that dashboards show as open is corrected at once. */
static void report_end(struct ledger_row *row, json_t *item)
{
    row->ledger->waiting++;
    all_waiting++;
    parent_report(&(struct report){.item = item,
                                   .linger = row->announced ? 0 : LINGER_SECONDS,
                                   .journaled = row->slot >= 0,
                                   .on_durable = on_ended,
                                   .arg = row});
}

void ledger_end(struct ledger *ledger, struct ledger_row *row, json_t *item)
{
    if (row)
        journal_replace(row->slot, item);
    report_end(row ? row : row_new(ledger, journal_add(item)), item);
}

static void inherit(long slot, json_t *item)
{
    if (json_flag(item, "open"))
        json_object_update_new(item, json_pack("{s:b,s:s}", "open", false, "reason", "worker_lost"));
    report_end(row_new(inherited, slot), item);
}

void ledger_open(int journal)
{
    inherited = ledger_new();
    journal_open(journal, inherit);
    ledger_release(TAKE(inherited));
}
