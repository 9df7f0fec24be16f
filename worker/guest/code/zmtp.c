#include "worker/guest/code/zmtp.h"

#include "paddock/base/memory.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define GREETING_SIZE 64
#define MECHANISM_AT 12

enum { MORE = 1, LONG = 2, COMMAND = 4 };

static void add_head(struct evbuffer *out, unsigned char flags, size_t size)
{
    uint64_t wide = htobe64(size);
    unsigned char head[9] = {flags | (size > UINT8_MAX ? LONG : 0), (unsigned char)size};
    if (head[0] & LONG)
        memcpy(head + 1, &wide, sizeof wide);
    evbuffer_add(out, head, head[0] & LONG ? 9 : 2);
}

void zmtp_add_greeting(struct evbuffer *out, const char *type)
{
    static const unsigned char greeting[GREETING_SIZE] = {0xff, [9] = 0x7f, 3, 0, 'N', 'U', 'L', 'L'};
    static const char ready[] = "\5READY\13Socket-Type";
    uint32_t size = htobe32(strlen(type));
    evbuffer_add(out, greeting, sizeof greeting);
    add_head(out, COMMAND, strlen(ready) + sizeof size + strlen(type));
    evbuffer_add(out, ready, strlen(ready));
    evbuffer_add(out, &size, sizeof size);
    evbuffer_add(out, type, strlen(type));
}

void zmtp_add_part(struct evbuffer *out, const void *data, size_t size, bool more)
{
    add_head(out, more ? MORE : 0, size);
    evbuffer_add(out, data, size);
}

void zmtp_forget_message(struct zmtp_reader *reader)
{
    while (reader->count)
        free(reader->parts[--reader->count].data);
    reader->size = 0;
    reader->cut = reader->whole = false;
}

static int read_greeting(struct zmtp_reader *reader, struct evbuffer *in, struct error *err)
{
    unsigned char greeting[GREETING_SIZE];
    if (evbuffer_get_length(in) < sizeof greeting)
        return 0;
    evbuffer_remove(in, greeting, sizeof greeting);
    if (greeting[0] != 0xff || greeting[9] != 0x7f || greeting[10] < 3 ||
        memcmp(greeting + MECHANISM_AT, "NULL", 5) != 0)
        return fail(err, "invalid_request", "it does not speak ZMTP 3 without encryption");
    reader->greeted = true;
    return 1;
}

/* Returns false if more bytes are needed. The peer's one command is its READY. */
static bool read_frame(struct zmtp_reader *reader, struct evbuffer *in)
{
    unsigned char head[9] = {0};
    ssize_t got = evbuffer_copyout(in, head, sizeof head);
    size_t head_size = head[0] & LONG ? 9 : 2;
    uint64_t size;
    if (got < (ssize_t)head_size)
        return false;
    memcpy(&size, head + 1, sizeof size);
    size = head[0] & LONG ? be64toh(size) : head[1];
    bool command = head[0] & COMMAND;
    reader->cut |= !command && size > reader->limit - reader->size;
    bool kept = !command && !reader->cut && reader->count < ZMTP_PARTS_MAX;
    if (kept && evbuffer_get_length(in) < head_size + size)
        return false;
    evbuffer_drain(in, head_size);
    if (kept) {
        struct zmtp_part *part = &reader->parts[reader->count++];
        *part = (struct zmtp_part){xcalloc(size + 1), size};
        evbuffer_remove(in, part->data, size);
        reader->size += size;
    } else {
        reader->skipping = size;
    }
    reader->ready |= command;
    reader->whole = !command && !(head[0] & MORE);
    return true;
}

int zmtp_read(struct zmtp_reader *reader, struct evbuffer *in, struct error *err)
{
    int greeted = reader->greeted ? 1 : read_greeting(reader, in, err);
    if (greeted < 1)
        return greeted;
    if (reader->whole)
        zmtp_forget_message(reader);
    do {
        size_t skipped =
            reader->skipping < evbuffer_get_length(in) ? reader->skipping : evbuffer_get_length(in);
        evbuffer_drain(in, skipped);
        reader->skipping -= skipped;
        if (reader->skipping || !read_frame(reader, in))
            return 0;
    } while (!reader->whole);
    return 1;
}
