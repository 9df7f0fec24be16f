/* A cell's results and exception, as a model takes them. */
#pragma once

#include <jansson.h>

/* Adds their text to `outcome`, and takes what that uses from `room`. Gives the blocks of its pictures. */
json_t *cell_results_add(json_t *outcome, const json_t *record, size_t *room);
