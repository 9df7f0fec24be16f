/* The ClientHello of RFC 8446 and its server_name extension, RFC 6066. */
#include "worker/proxy/hello.h"

#include <string.h>

enum { RECORD_HANDSHAKE = 22, RECORD_HEADER = 5, CLIENT_HELLO = 1, MESSAGE_HEADER = 4, SERVER_NAME = 0 };

struct bytes {
    const unsigned char *data;
    size_t size;
};

static size_t number(const unsigned char *data, size_t width)
{
    size_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | data[i];
    return value;
}

static bool take(struct bytes *from, size_t size, struct bytes *part)
{
    if (from->size < size)
        return false;
    *part = (struct bytes){from->data, size};
    *from = (struct bytes){from->data + size, from->size - size};
    return true;
}

/* A length of `width` bytes, then that much. */
static bool take_vector(struct bytes *from, size_t width, struct bytes *part)
{
    return take(from, width, part) && take(from, number(part->data, width), part);
}

static bool read_name(struct bytes extension, char name[HOST_SIZE])
{
    struct bytes list, type, host;
    if (!take_vector(&extension, 2, &list) || extension.size || !take(&list, 1, &type) || type.data[0] != 0 ||
        !take_vector(&list, 2, &host) || list.size || host.size >= HOST_SIZE)
        return false;
    char text[HOST_SIZE] = {0};
    for (size_t i = 0; i < host.size; i++) {
        /* The origin gets these bytes unchanged, so they must not be trimmed or mapped here. */
        if (host.data[i] <= ' ' || host.data[i] > '~')
            return false;
        text[i] = (char)host.data[i];
    }
    struct error err;
    return host_normalize(text, name, &err) == 0;
}

static bool read_hello(struct bytes hello, char name[HOST_SIZE])
{
    struct bytes skipped, extensions;
    if (!take(&hello, 2 + 32, &skipped) ||   /* version and random */
        !take_vector(&hello, 1, &skipped) || /* session */
        !take_vector(&hello, 2, &skipped) || /* ciphers */
        !take_vector(&hello, 1, &skipped) || /* compression */
        !take_vector(&hello, 2, &extensions) || hello.size)
        return false;
    bool named = false;
    while (extensions.size) {
        struct bytes type, extension;
        if (!take(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension))
            return false;
        if (number(type.data, 2) != SERVER_NAME)
            continue;
        if (named || !read_name(extension, name))
            return false;
        named = true;
    }
    return named;
}

int hello_server_name(const unsigned char *data, size_t size, char name[HOST_SIZE])
{
    unsigned char message[HELLO_LIMIT];
    size_t have = 0;
    struct bytes wire = {data, size < HELLO_LIMIT ? size : HELLO_LIMIT};
    while (wire.size) {
        struct bytes header, record;
        if (wire.data[0] != RECORD_HANDSHAKE)
            return -1;
        if (!take(&wire, RECORD_HEADER, &header))
            break;
        size_t record_size = number(header.data + 3, 2);
        if (header.data[1] != 3 || record_size == 0)
            return -1;
        if (!take(&wire, record_size, &record))
            break;
        memcpy(message + have, record.data, record.size);
        have += record.size;
        if (message[0] != CLIENT_HELLO)
            return -1;
        if (have < MESSAGE_HEADER || have - MESSAGE_HEADER < number(message + 1, 3))
            continue;
        /* A hello ends its record: anything after it would be a second message, unchecked. */
        struct bytes hello = {message + MESSAGE_HEADER, have - MESSAGE_HEADER};
        return hello.size == number(message + 1, 3) && read_hello(hello, name) ? 1 : -1;
    }
    return size < HELLO_LIMIT ? 0 : -1;
}
