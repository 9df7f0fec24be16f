#include "paddock/base/id.h"

#include <sodium/randombytes.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

void id_random(char id[ID_SIZE])
{
    uint16_t part[8];
    randombytes_buf(part, sizeof part);
    snprintf(id, ID_SIZE, "%04x%04x-%04x-%04x-%04x-%04x%04x%04x", part[0], part[1], part[2],
             (part[3] & 0x0fff) | 0x4000, (part[4] & 0x3fff) | 0x8000, part[5], part[6], part[7]);
}

bool id_valid(const char *text)
{
    if (!text || strlen(text) != ID_SIZE - 1)
        return false;
    for (int i = 0; text[i]; i++)
        if (!strchr(i == 8 || i == 13 || i == 18 || i == 23 ? "-" : "0123456789abcdef", text[i]))
            return false;
    return true;
}
