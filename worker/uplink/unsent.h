/* The reports that a worker had not delivered when it stopped, in STATE_DIR/unsent-reports: a frame each. */
#pragma once

#include "paddock/protocol/frame.h"

/* Replaces the file, durably. Drains `frames`. */
MUST_CHECK int unsent_save(struct evbuffer *frames, struct error *err);
/* Calls `on_frame` for each, in order. Having no file is no failure. */
MUST_CHECK int unsent_load(void (*on_frame)(const struct frame *frame), struct error *err);
/* When the database has all that was loaded. */
void unsent_remove(void);
