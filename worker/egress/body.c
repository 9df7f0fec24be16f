/* Follows Content-Length and chunked framing. Only the spelling that every server reads alike is taken. */
#include "worker/egress/body.h"

#include <ctype.h>

#define MAX_LINE 8192
#define MAX_SIZE_DIGITS 16

struct body body_sized(uint64_t size)
{
    return (struct body){.state = size ? BODY_SIZED : BODY_WHOLE, .left = size};
}

struct body body_chunked(void)
{
    return (struct body){.state = BODY_CHUNK_SIZE};
}

bool body_is_whole(const struct body *body)
{
    return body->state == BODY_WHOLE;
}

static bool end_line(struct body *body)
{
    bool empty = body->line == 0;
    body->line = 0;
    body->after_cr = false;
    if (body->state == BODY_CHUNK_END)
        body->state = BODY_CHUNK_SIZE;
    else if (body->state == BODY_TRAILER)
        body->state = empty ? BODY_WHOLE : BODY_TRAILER;
    else if (empty)
        return false;
    else
        body->state = body->left ? BODY_CHUNK_DATA : BODY_TRAILER;
    return true;
}

static bool take_framing(struct body *body, unsigned char c)
{
    if (body->after_cr)
        return c == '\n' && end_line(body);
    if (c == '\r') {
        body->after_cr = true;
        return true;
    }
    if (++body->line > MAX_LINE || body->state == BODY_CHUNK_END || (c < ' ' && c != '\t'))
        return false;
    if (body->state == BODY_TRAILER)
        return body->line > 1 || isalnum(c);
    if (body->state == BODY_CHUNK_EXTENSION)
        return true;
    if (c == ';' && body->line > 1) {
        body->state = BODY_CHUNK_EXTENSION;
        return true;
    }
    if (!isxdigit(c) || body->line > MAX_SIZE_DIGITS)
        return false;
    body->left = body->left * 16 + (uint64_t)(isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
    return body->left <= INT32_MAX; /* past this, an origin's counter might wrap */
}

ssize_t body_scan(struct body *body, const unsigned char *data, size_t size)
{
    size_t used = 0;
    while (used < size && body->state != BODY_WHOLE) {
        if (body->state != BODY_SIZED && body->state != BODY_CHUNK_DATA) {
            if (!take_framing(body, data[used++]))
                return -1;
            continue;
        }
        size_t part = body->left < size - used ? (size_t)body->left : size - used;
        used += part;
        body->left -= part;
        if (body->left == 0)
            body->state = body->state == BODY_SIZED ? BODY_WHOLE : BODY_CHUNK_END;
    }
    return (ssize_t)used;
}
