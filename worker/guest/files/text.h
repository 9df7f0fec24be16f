/* Text as people save it: UTF-8 or Latin-1, with LF or CRLF, perhaps after a byte-order mark. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TEXT_SNIFF_SIZE 8192

/* Whether a NUL comes within the first TEXT_SNIFF_SIZE bytes. */
bool text_is_binary(const char *text, size_t size);
/* The size of the byte-order mark at the start, or 0. */
size_t text_mark_size(const char *text, size_t size);
bool text_is_utf8(const char *text, size_t size);
size_t text_count_newlines(const char *text, size_t size);
/* The nearest offset at or before `at` that does not split a character. */
size_t text_boundary(const char *text, size_t at);

/* A copy in UTF-8, to be freed. Each line that is not UTF-8 already is taken as Latin-1. */
char *text_to_utf8(const char *text, size_t *size);
/* Turns CRLF into LF in place, and returns the new size. */
size_t text_to_lf(char *text, size_t size);
/* Turns UTF-8 into Latin-1 in place, unless it has a character that Latin-1 lacks. */
bool text_to_latin1(char *text, size_t *size);
