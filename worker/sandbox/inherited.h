/* What the database says, at the first sync, of the commands that an earlier run of this worker may have been
 * sent. A worker takes no command before that sync, so any other command can only have come to this run. */
#pragma once

#include "paddock/base/error.h"
#include "worker/sandbox/description.h"

/* Takes note of a sync's `inherited`; see docs/protocols.md. */
MUST_CHECK int inherited_note(json_t *source, struct error *err);
bool inherited_may_have_started(const char *command_id);
/* Whether the command, which has only now come with this description, had been given a final state by then.
 */
bool inherited_was_over(const struct description *description, const char *command_id);
void inherited_close(void);
