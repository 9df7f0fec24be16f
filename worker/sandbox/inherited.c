#include "worker/sandbox/inherited.h"

#include "paddock/base/json.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#define LATE_SECONDS 600 /* no request is on its way for longer */

static json_t *running, *admissions; /* objects, by command and by scope; NULL until they are known */
static double noted_at;

int inherited_note(json_t *source, struct error *err)
{
    json_t *commands, *counts;
    if (json_parse(source, "what the worker inherits", err, "{s:{},s:{},s:o,s:o}", "running", "admissions",
                   "running", &commands, "admissions", &counts))
        return -1;
    inherited_close();
    running = json_incref(commands);
    admissions = json_incref(counts);
    noted_at = loop_now();
    return 0;
}

bool inherited_may_have_started(const char *command_id)
{
    return !running || json_get(running, command_id);
}

bool inherited_was_over(const struct description *description, const char *command_id)
{
    const json_t *last = json_get(admissions, description->scope_id);
    return last && description->as_of <= json_integer_value(last) && !json_get(running, command_id) &&
           loop_now() < noted_at + LATE_SECONDS;
}

void inherited_close(void)
{
    json_decref(TAKE(running));
    json_decref(TAKE(admissions));
}
