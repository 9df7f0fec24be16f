#include "worker/guest/files/reader.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <string.h>
#include <unistr.h>

/* Makes sure that a whole character is at hand, unless the file ends first. */
static int refill(struct reader *reader, size_t room)
{
    size_t left = reader->size - reader->at;
    if (reader->drained || left >= ENCODING_CHARACTER_MAX)
        return 0;
    memmove(reader->raw, reader->raw + reader->at, left);
    ssize_t got = file_read_all(reader->file, reader->raw + left, room - left);
    if (got < 0)
        return -1;
    reader->at = 0;
    reader->size = left + got;
    reader->drained = reader->size < room;
    return 0;
}

static ssize_t decode(struct reader *reader, char *block, size_t room)
{
    size_t used = 0;
    while (room - used >= ENCODING_CHARACTER_MAX) {
        ucs4_t character;
        if (refill(reader, room))
            return -1;
        reader->ended = reader->at == reader->size;
        if (reader->ended)
            break;
        reader->at += encoding_read(reader->encoding, reader->raw + reader->at, reader->size - reader->at,
                                    &character, &reader->malformed);
        used += u8_uctomb((uint8_t *)block + used, character, ENCODING_CHARACTER_MAX);
    }
    return (ssize_t)used;
}

ssize_t reader_next(struct reader *reader, char *block, size_t room)
{
    if (reader->raw)
        return decode(reader, block, room);
    ssize_t got = file_read_all(reader->file, block, room);
    if (got < 0)
        return -1;
    if (!reader->started)
        reader->encoding = encoding_detect(block, got);
    reader->started = true;
    reader->drained = (size_t)got < room;
    if (!reader->encoding || !reader->encoding->mark_size) {
        reader->ended = reader->drained;
        return got;
    }
    reader->raw = memcpy(must(malloc(room)), block, got);
    reader->at = reader->encoding->mark_size;
    reader->size = got;
    return decode(reader, block, room);
}

void reader_clear(struct reader *reader)
{
    free(TAKE(reader->raw));
}
