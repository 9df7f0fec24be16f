/* A command's standard input: bytes that wait for it to read them. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

struct input;

/* Takes the descriptor. */
struct input *input_new(int fd, bool is_terminal);
/* With `last`, end of file follows the data. A NULL input is a closed one. */
MUST_CHECK int input_write(struct input *input, const unsigned char *data, size_t size, bool last,
                           struct error *err);
/* The terminal's descriptor, or -1. */
int input_terminal(const struct input *input);
void input_free(struct input *input);
