/* UUIDs, as lower-case text. */
#pragma once

#include <stdbool.h>

#define ID_SIZE 37

void id_random(char id[ID_SIZE]);
/* Whether the text, which may be NULL, is a UUID in that form, and so is safe in a path. */
bool id_valid(const char *text);
