#include "server/api/commands/follower.h"

#include "paddock/base/loop.h"
#include "server/call/wait.h"

#include <string.h>

static void clear(struct call *call)
{
    struct follower *follower = CALL_CONTEXT(call, struct follower);
    json_decref(follower->record);
    timer_free(follower->tending);
    free(follower->results_text);
    if (follower->results)
        evbuffer_free(follower->results);
    if (follower->carry)
        evbuffer_free(follower->carry);
    if (follower->whole)
        evbuffer_free(follower->whole);
}

void follower_turn_to(struct call *call, const char *id)
{
    struct follower *follower = CALL_CONTEXT(call, struct follower);
    snprintf(follower->id, sizeof follower->id, "%s", id);
    wait_listen(call, "command", id);
}

struct follower *follower_new(struct call *call, const char *id, const char *encoding, double patience)
{
    struct follower *follower = CALL_CONTEXT_NEW(call, struct follower, clear);
    *follower = (struct follower){.base64 = !strcmp(encoding, "base64"), .patience = patience, .after = -1};
    follower_turn_to(call, id);
    return follower;
}
