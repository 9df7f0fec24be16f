#include "server/adapters/e2b/multipart.h"

#include "paddock/base/buffer.h"

#include <string.h>

/* Copies the value at `text`, plain or quoted, and returns where it ends. Clients write a quote as %22 or
 * after a backslash, and only some of them double a backslash. */
static const char *read_value(const char *text, char *value, size_t room)
{
    bool quoted = *text == '"';
    size_t size = 0;
    for (text += quoted; *text && !strchr(quoted ? "\"\r" : "; \t\r", *text); text++) {
        char c = *text;
        if (quoted && c == '\\' && (text[1] == '\\' || (text[1] == '"' && !strchr(";\r", text[2])))) {
            c = *++text;
        } else if (quoted && !strncmp(text, "%22", 3)) {
            c = '"';
            text += 2;
        }
        if (size + 1 < room)
            value[size++] = c;
    }
    value[size] = '\0';
    return text;
}

/* Finds `name`, given with its =, among the parameters on a header's line. The value is empty if it is not
 * there. */
static void find_parameter(const char *line, const char *name, char *value, size_t room)
{
    while (*(line += strcspn(line, ";\r")) == ';') {
        line += strspn(line, "; \t");
        bool found = !strncasecmp(line, name, strlen(name));
        line += strcspn(line, "=;\r");
        if (*line == '=')
            line = read_value(line + 1, value, room);
        if (found)
            return;
    }
    value[0] = '\0';
}

int multipart_begin(struct multipart *parser, const char *content_type, struct error *err)
{
    char boundary[MULTIPART_BOUNDARY_MAX + 2] = "";
    find_parameter(content_type, "boundary=", boundary, sizeof boundary);
    if (!*boundary || strlen(boundary) > MULTIPART_BOUNDARY_MAX)
        return fail(err, "invalid_request", "Content-Type needs a boundary of 1 to %d bytes.",
                    MULTIPART_BOUNDARY_MAX);
    parser->place = MULTIPART_AT_START;
    snprintf(parser->delimiter, sizeof parser->delimiter, "\r\n--%s", boundary);
    return 0;
}

/* Where `text` is, if it ends within the limit on headers; else -1. */
static ssize_t find_early(struct evbuffer *in, const char *text)
{
    ssize_t at = evbuffer_search(in, text, strlen(text), NULL).pos;
    return at >= 0 && at + strlen(text) < MULTIPART_HEAD_MAX ? at : -1;
}

static enum multipart_step await_head(struct evbuffer *in, struct error *err)
{
    if (evbuffer_get_length(in) < MULTIPART_HEAD_MAX)
        return MULTIPART_MORE;
    fail(err, "invalid_request",
         "The multipart body has no part where one is due, or its headers pass 16 KiB.");
    return MULTIPART_BAD;
}

static enum multipart_step read_head(struct multipart *parser, struct evbuffer *in, struct error *err)
{
    static const char disposition[] = "\r\nContent-Disposition:";
    char head[MULTIPART_HEAD_MAX], name[8] = "";
    if (evbuffer_copyout(in, head, 2) == 2 && !memcmp(head, "--", 2)) {
        parser->place = MULTIPART_PAST_END;
        return MULTIPART_END;
    }
    ssize_t size = find_early(in, "\r\n\r\n");
    if (size < 0)
        return await_head(in, err);
    evbuffer_remove(in, head, size + 4);
    head[size] = '\0';
    const char *line = strcasestr(head, disposition);
    if (!line || strlen(head) != (size_t)size || head[strspn(head, " \t")] != '\r') {
        fail(err, "invalid_request", "A part of the multipart body has no proper Content-Disposition.");
        return MULTIPART_BAD;
    }
    find_parameter(line + 2, "name=", name, sizeof name);
    find_parameter(line + 2, "filename=", parser->filename, sizeof parser->filename);
    parser->is_file = !strcmp(name, "file");
    parser->place = MULTIPART_IN_BODY;
    return MULTIPART_PART;
}

static enum multipart_step read_body(struct multipart *parser, struct evbuffer *in, struct evbuffer *out)
{
    size_t size = strlen(parser->delimiter), have = evbuffer_get_length(in);
    ssize_t at = evbuffer_search(in, parser->delimiter, size, NULL).pos;
    if (at < 0) {
        buffer_move_some(out, in, have > size ? have - size : 0);
        return MULTIPART_MORE;
    }
    buffer_move_some(out, in, at);
    evbuffer_drain(in, size);
    parser->place = MULTIPART_AT_DELIMITER;
    return MULTIPART_PART_END;
}

enum multipart_step multipart_next(struct multipart *parser, struct evbuffer *in, struct evbuffer *out,
                                   struct error *err)
{
    if (parser->place == MULTIPART_AT_START) {
        const char *first = parser->delimiter + 2; /* it needs no line end before it */
        ssize_t at = find_early(in, first);
        if (at < 0)
            return await_head(in, err);
        evbuffer_drain(in, at + strlen(first));
        parser->place = MULTIPART_AT_DELIMITER;
    }
    if (parser->place == MULTIPART_PAST_END)
        return MULTIPART_END;
    return parser->place == MULTIPART_IN_BODY ? read_body(parser, in, out) : read_head(parser, in, err);
}
