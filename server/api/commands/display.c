#include "server/api/commands/display.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <event2/buffer.h>
#include <string.h>

#define DISPLAY_MAX (128 * KIB)
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-"

/* A URL's user information ends at its last @, since people leave one unescaped in a password. With no colon
 * it is all a token, unless the scheme is one whose users have plain names. */
static void add_masked(struct evbuffer *out, const char *text)
{
    for (const char *mark; (mark = strstr(text, "://"));) {
        const char *authority = mark + 3;
        const char *at = memrchr(authority, '@', strcspn(authority, "/ \t\r\n"));
        const char *colon = at ? memchr(authority, ':', at - authority) : NULL;
        bool web = (mark - text >= 4 && !strncasecmp(mark - 4, "http", 4)) ||
                   (mark - text >= 5 && !strncasecmp(mark - 5, "https", 5));
        bool secret = colon || (at && web);
        evbuffer_add(out, text, (colon ? colon + 1 : authority) - text);
        if (secret)
            evbuffer_add(out, "***", 3);
        text = secret ? at : authority;
    }
    evbuffer_add(out, text, strlen(text));
}

static void add_quoted(struct evbuffer *out, const char *word)
{
    const char *quote = *word && !word[strspn(word, PLAIN)] ? "" : "'";
    evbuffer_add_printf(out, "%s%s", evbuffer_get_length(out) ? " " : "", quote);
    for (size_t size; *word; word += size) {
        size = strcspn(word, "'");
        evbuffer_add(out, size ? word : "'\\''", size ? size : 4);
        size += !size;
    }
    evbuffer_add_printf(out, "%s", quote);
}

json_t *display_command(const json_t *command, const json_t *argv)
{
    struct evbuffer *joined = must(evbuffer_new()), *out = must(evbuffer_new());
    for (size_t i = 0; i < json_array_size(argv) && evbuffer_get_length(joined) < DISPLAY_MAX; i++)
        add_quoted(joined, json_string_value(json_array_get(argv, i)));
    evbuffer_add(joined, "", 1);
    add_masked(out, argv ? (char *)evbuffer_pullup(joined, -1) : json_string_value(command));
    size_t size = evbuffer_get_length(out);
    json_t *text = json_from_bytes(evbuffer_pullup(out, -1), size < DISPLAY_MAX ? size : DISPLAY_MAX);
    evbuffer_free(joined);
    evbuffer_free(out);
    return text;
}
