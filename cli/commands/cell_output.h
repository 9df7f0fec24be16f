/* Shows a cell's `result` and `exception` events. */
#pragma once

#include "paddock/base/error.h"

/* Prints its text. With a `folder`, its picture or page is saved there as result-NUMBER. */
MUST_CHECK int cell_output_result(const json_t *event, const char *folder, int number, struct error *err);
void cell_output_exception(const json_t *exception);
