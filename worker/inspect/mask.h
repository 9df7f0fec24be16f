/* Puts asterisks in place of secrets in a stream, however it is cut into pieces. The length stays the same.
 *
 * The last word of a piece could be the start of a secret, so it is held back until the next piece. What is
 * held does not depend on the secret's bytes, or a sandbox could learn them one by one from how an echo of
 * its guess is cut. What is held is searched again with each piece, so callers should join small pieces. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct mask;
typedef void mask_sink(void *arg, const char *data, size_t size);

/* Keeps a reference to `secrets`, an array of strings that must not change. None is empty or has a control
 * character. With NULL, nothing is masked or held. */
struct mask *mask_new(json_t *secrets, mask_sink *sink, void *arg);
/* Takes NULL. What is held is dropped. */
void mask_free(struct mask *mask);

/* From now on it hides these in place of the ones that it had. */
void mask_set(struct mask *mask, json_t *secrets);

void mask_feed(struct mask *mask, const char *data, size_t size);
/* Ends the text, and passes on what is held. Another text may follow. */
void mask_finish(struct mask *mask);
