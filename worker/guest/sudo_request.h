/* Turns sudo's options into what the monitor is to run: see sudo.h. */
#pragma once

#include "paddock/protocol/frame.h"
#include "worker/guest/sudo_options.h"

/* Changes this process's variables to the program's. Gives its working directory, open, or -1. */
MUST_CHECK int sudo_request_make(const struct sudo_options *options, struct frame *request,
                                 struct error *err);
