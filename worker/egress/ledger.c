/* Counts the rows that wait in the report queue, for each sandbox and for the worker. */
#include "worker/egress/ledger.h"

#include "paddock/base/memory.h"
#include "worker/uplink/report.h"

#include <stdlib.h>

#define MAX_SANDBOX_ROWS 5000
#define MAX_WORKER_ROWS 50000
#define LINGER_SECONDS 0.02 /* so that many rows share one commit */

struct ledger {
    LIST_ENTRY(ledger) link;
    size_t waiting;
    bool released;
};

static LIST_HEAD(, ledger) ledgers;
static size_t all_waiting;

struct ledger *ledger_new(void)
{
    struct ledger *ledger = xcalloc(sizeof *ledger);
    LIST_INSERT_HEAD(&ledgers, ledger, link);
    return ledger;
}

void ledger_release(struct ledger *ledger)
{
    ledger->released = true;
    if (ledger->waiting > 0)
        return;
    LIST_REMOVE(ledger, link);
    free(ledger);
}

void ledger_close_all(void)
{
    for (struct ledger *ledger = LIST_FIRST(&ledgers), *next; ledger; ledger = next) {
        next = LIST_NEXT(ledger, link);
        free(ledger);
    }
    LIST_INIT(&ledgers);
}

bool ledger_has_room(const struct ledger *ledger)
{
    return ledger->waiting < MAX_SANDBOX_ROWS && all_waiting < MAX_WORKER_ROWS;
}

static void on_durable(void *arg, const json_t *item)
{
    struct ledger *ledger = arg;
    ledger->waiting--;
    all_waiting--;
    if (ledger->released)
        ledger_release(ledger);
}

void ledger_add(struct ledger *ledger, json_t *item)
{
    ledger->waiting++;
    all_waiting++;
    report_add(
        &(struct report){.item = item, .linger = LINGER_SECONDS, .on_durable = on_durable, .arg = ledger});
}
