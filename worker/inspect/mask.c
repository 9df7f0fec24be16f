#include "worker/inspect/mask.h"

#include "paddock/base/memory.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* Secrets may overlap, so each is looked for in the text as it came, and hidden in a copy. */
struct mask {
    json_t *secrets;
    size_t longest;
    bool are_words; /* no secret has a character outside is_of_a_word */
    char *held, *held_masked;
    size_t held_size;
    mask_sink *sink;
    void *arg;
};

static bool is_of_a_word(char letter)
{
    return letter && (isalnum((unsigned char)letter) || strchr("-_.~+/=%:\\", letter));
}

static bool may_be_secret(const struct mask *mask, char letter)
{
    return mask->are_words ? is_of_a_word(letter) : !iscntrl((unsigned char)letter);
}

void mask_set(struct mask *mask, json_t *secrets)
{
    size_t i;
    json_t *secret;
    json_incref(secrets);
    json_decref(mask->secrets);
    mask->secrets = secrets;
    json_array_foreach (secrets, i, secret) {
        mask->longest = MAX(mask->longest, json_string_length(secret));
        for (const char *at = json_string_value(secret); *at; at++)
            mask->are_words &= is_of_a_word(*at);
    }
    mask->held = must(realloc(mask->held, mask->longest + 1));
    mask->held_masked = must(realloc(mask->held_masked, mask->longest + 1));
}

struct mask *mask_new(json_t *secrets, mask_sink *sink, void *arg)
{
    struct mask *mask = xcalloc(sizeof *mask);
    *mask = (struct mask){.are_words = true, .sink = sink, .arg = arg};
    mask_set(mask, secrets);
    return mask;
}

void mask_free(struct mask *mask)
{
    if (!mask)
        return;
    json_decref(mask->secrets);
    free(mask->held);
    free(mask->held_masked);
    free(mask);
}

/* A copy of the text with its secrets hidden, or NULL if it has none and `always` is false. */
static char *hide(const struct mask *mask, const char *text, size_t size, bool always)
{
    size_t i;
    json_t *secret;
    char *copy = always ? memcpy(must(malloc(size)), text, size) : NULL;
    json_array_foreach (mask->secrets, i, secret) {
        size_t length = json_string_length(secret);
        for (const char *at = text;
             (at = memmem(at, size - (size_t)(at - text), json_string_value(secret), length)); at += length) {
            copy = copy ? copy : memcpy(must(malloc(size)), text, size);
            memset(copy + (at - text), '*', length);
        }
    }
    return copy;
}

void mask_feed(struct mask *mask, const char *data, size_t size)
{
    if (!size)
        return;
    size_t before = mask->held_size;
    AUTO_FREE char *joined = before ? must(malloc(before + size)) : NULL;
    if (joined) {
        memcpy(mempcpy(joined, mask->held, before), data, size);
        data = joined;
        size += before;
    }
    AUTO_FREE char *copy = hide(mask, data, size, memcmp(mask->held, mask->held_masked, before) != 0);
    for (size_t i = 0; copy && i < before; i++)
        if (mask->held_masked[i] == '*')
            copy[i] = '*';
    const char *masked = copy ? copy : data;

    size_t kept = 0;
    while (kept < size && kept + 1 < mask->longest && may_be_secret(mask, data[size - kept - 1]))
        kept++;
    memcpy(mask->held, data + size - kept, kept);
    memcpy(mask->held_masked, masked + size - kept, kept);
    mask->held_size = kept;
    if (size > kept)
        mask->sink(mask->arg, masked, size - kept);
}

void mask_finish(struct mask *mask)
{
    size_t size = mask->held_size;
    mask->held_size = 0;
    if (size)
        mask->sink(mask->arg, mask->held_masked, size);
}
