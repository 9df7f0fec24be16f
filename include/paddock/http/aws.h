/* What S3 and STS answer: their small XML documents, and which failures pass. */
#pragma once

#include "paddock/http/fetch.h"

#include <stdbool.h>

#define AWS_OUTCOME_SIZE 80

/* The text of the first <name> element, without the space around it, to be freed. NULL if there is none, or
 * it holds markup or a reference, which no code, key or time does. */
char *aws_element(const struct http_fetch *fetch, const char *name);
/* Whether the answer's <Code> is this one. */
bool aws_is(const struct http_fetch *fetch, const char *code);
/* The status and any <Code>, as in "503 SlowDown". It is safe to show. Returns `text`. */
const char *aws_outcome(const struct http_fetch *fetch, char text[AWS_OUTCOME_SIZE]);
/* Whether the same request may well succeed a little later. */
bool aws_is_transient(const struct http_fetch *fetch);
