/* Text with no byte-order mark, as people save it: each line in UTF-8 or Latin-1, with LF or CRLF. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool text_is_utf8(const char *text, size_t size);
size_t text_count_newlines(const char *text, size_t size);
/* The nearest offset at or before `at` that does not split a character. */
size_t text_boundary(const char *text, size_t at);

/* A copy in UTF-8, to be freed. Each line that is not UTF-8 already is taken as Latin-1. */
char *text_to_utf8(const char *text, size_t *size);
/* Turns CRLF into LF in place, and returns the new size. */
size_t text_to_lf(char *text, size_t size);
