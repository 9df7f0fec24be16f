/* Waits for a template that was ordered. The order is a row, so it is carried out if this server dies. */
#include "paddock/base/variables.h"
#include "server/api/snapshots/snapshots.h"
#include "server/call/call_query.h"
#include "server/call/wait.h"
#include "server/store/store.h"

#define LOOK_SECONDS 5

struct order {
    char id[ID_SIZE];
};

static void look(struct call *call, json_t *news);

static void on_looked(struct call *call, const struct result *result)
{
    if (json_get(result->body, "version"))
        call_reply(call, 201, result->body);
    else
        wait_for(call, LOOK_SECONDS, look);
}

static void look(struct call *call, json_t *news)
{
    const struct order *order = CALL_CONTEXT(call, struct order);
    call_query_as(call, "template_get", json_pack("{s:s,s:b}", "template", order->id, "waiting", true),
                  on_looked);
}

static void on_ordered(struct call *call, const struct result *result)
{
    if (json_get(result->body, "version")) {
        call_reply_result(call, result);
        return;
    }
    struct order *order = CALL_CONTEXT_NEW(call, struct order, NULL);
    snprintf(order->id, sizeof order->id, "%s", json_str(result->body, "id"));
    wait_listen(call, "template", order->id);
    look(call, NULL);
}

void snapshots_template(struct call *call)
{
    struct error err;
    if (store_require(&err)) {
        call_fail(call, &err);
        return;
    }
    variables_seal(call->tenant_id, json_get(call->body, "env"));
    call_query(call, on_ordered);
}
