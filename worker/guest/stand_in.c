#include "worker/guest/stand_in.h"

#include "paddock/base/map.h"
#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY_SIZE 9
#define USABLE (~GUEST_STAND_IN_MASK - 1) /* all but the range's first and last */

struct stand_in {
    TAILQ_ENTRY(stand_in) link;
    uint32_t address;
    char key[KEY_SIZE];
    char name[];
};

static TAILQ_HEAD(, stand_in) by_use = TAILQ_HEAD_INITIALIZER(by_use); /* the latest is last */
static struct map by_name, by_address;

static struct stand_in *find(uint32_t address)
{
    char key[KEY_SIZE];
    snprintf(key, sizeof key, "%08x", address);
    return map_get(&by_address, key);
}

static struct stand_in *touch(struct stand_in *stand_in)
{
    TAILQ_REMOVE(&by_use, stand_in, link);
    TAILQ_INSERT_TAIL(&by_use, stand_in, link);
    return stand_in;
}

static void forget(struct stand_in *stand_in)
{
    TAILQ_REMOVE(&by_use, stand_in, link);
    map_remove(&by_name, stand_in->name);
    map_remove(&by_address, stand_in->key);
    free(stand_in);
}

/* The address is a hash of the name (FNV-1a), and not the next free one. So an address that a program wrote
 * to a file does not become another name's when the sandbox starts again. */
static uint32_t choose_address(const char *name)
{
    uint32_t hash = 2166136261U;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    while (find(GUEST_STAND_INS + 1 + hash % USABLE))
        hash++;
    return GUEST_STAND_INS + 1 + hash % USABLE;
}

uint32_t stand_in_for(const char *name)
{
    struct stand_in *stand_in = map_get(&by_name, name);
    if (stand_in)
        return touch(stand_in)->address;
    size_t size = strlen(name) + 1;
    stand_in = xcalloc(sizeof *stand_in + size);
    memcpy(stand_in->name, name, size);
    stand_in->address = choose_address(name);
    snprintf(stand_in->key, KEY_SIZE, "%08x", stand_in->address);
    if (by_name.count == STAND_INS_MAX)
        forget(TAILQ_FIRST(&by_use));
    TAILQ_INSERT_TAIL(&by_use, stand_in, link);
    map_put(&by_name, stand_in->name, stand_in);
    map_put(&by_address, stand_in->key, stand_in);
    return stand_in->address;
}

const char *stand_in_name(uint32_t address)
{
    struct stand_in *stand_in = find(address);
    return stand_in ? touch(stand_in)->name : NULL;
}
