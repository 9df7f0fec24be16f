#include "worker/proxy/journal.h"

#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* A slot lies within one page, so a proxy that is killed has written all of it or none. */
#define SLOT_SIZE 1024
#define LOG_SECONDS 60

static int fd = -1;
static long slot_count; /* each slot below this is in use, or in `spare` */
static long *spare;
static size_t spare_count, spare_room;

static void complain(const char *why)
{
    static double quiet_until;
    if (loop_now() < quiet_until)
        return;
    quiet_until = loop_now() + LOG_SECONDS;
    log_error("record connections in the state folder: %s", why);
}

static bool write_slot(long slot, const char *text)
{
    char padded[SLOT_SIZE] = {0};
    if (!memccpy(padded, text, '\0', sizeof padded)) {
        complain("a row is too long");
        return false;
    }
    if (pwrite(fd, padded, SLOT_SIZE, (off_t)slot * SLOT_SIZE) == SLOT_SIZE)
        return true;
    complain(strerror(errno));
    return false;
}

static void release(long slot)
{
    if (spare_count == spare_room)
        spare = must(reallocarray(spare, spare_room = 2 * spare_room + 64, sizeof *spare));
    spare[spare_count++] = slot;
}

void journal_open(int file, void (*on_item)(long slot, json_t *item))
{
    char text[SLOT_SIZE];
    for (fd = file; pread(fd, text, SLOT_SIZE, (off_t)slot_count * SLOT_SIZE) == SLOT_SIZE; slot_count++) {
        json_auto_t *item = json_loadb(text, strnlen(text, SLOT_SIZE), 0, NULL);
        if (json_is_object(item)) {
            on_item(slot_count, TAKE(item));
            continue;
        }
        if (*text)
            complain("a row is damaged, and is lost");
        release(slot_count);
    }
}

long journal_add(const json_t *item)
{
    AUTO_FREE char *text = json_print(item);
    if (fd < 0 || !write_slot(spare_count ? spare[spare_count - 1] : slot_count, text))
        return -1;
    return spare_count ? spare[--spare_count] : slot_count++;
}

void journal_replace(long slot, const json_t *item)
{
    AUTO_FREE char *text = json_print(item);
    write_slot(slot, text);
}

void journal_remove(long slot)
{
    write_slot(slot, "");
    release(slot);
}
