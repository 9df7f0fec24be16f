/* The one kernel of a driver: its process, and the connections to it. */
#pragma once

#include "worker/guest/code/jupyter.h"

struct kernel_handlers {
    void (*on_ready)(void);
    void (*on_message)(const struct jupyter_message *message);
    /* `exit_code` is as a shell gives it. `last_words` is the end of what the process itself printed. */
    void (*on_death)(int exit_code, const char *last_words);
};

/* `spec` is from kernelspec_find, and is borrowed for good. */
MUST_CHECK int kernel_start(const json_t *spec, struct kernel_handlers handlers, struct error *err);
/* Runs code once the kernel is ready. What `silent` code does is neither counted nor shown. */
void kernel_execute(const char *code, size_t size, bool silent, char id[ID_SIZE]);
void kernel_interrupt(void);
/* Whether to go on reading the kernel's output. It may drop what is not read. */
void kernel_listen(bool wanted);
