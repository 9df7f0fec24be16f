#include "worker/egress/journal.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A slot lies within one page, so a worker that is killed has written all of it or none. */
#define SLOT_SIZE 1024
#define RESERVED_SLOTS 1024 /* so that connections can start while the file system is full */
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
    log_error("record connections in %s/connections: %s", settings.state_dir, why);
}

/* A worker must start on a full file system, so a failure here is tried again at the next connection. */
static bool open_file(void)
{
    if (fd >= 0)
        return true;
    fd = open(PATH("%s/connections", settings.state_dir), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)RESERVED_SLOTS * SLOT_SIZE))
        complain(strerror(errno));
    return fd >= 0;
}

static bool write_slot(long slot, const char *text)
{
    char padded[SLOT_SIZE] = {0};
    if (snprintf(padded, sizeof padded, "%s", text) >= SLOT_SIZE) {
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

void journal_open(void (*on_item)(long slot, json_t *item))
{
    char text[SLOT_SIZE];
    for (bool opened = open_file(); opened && file_read_all(fd, text, SLOT_SIZE) == SLOT_SIZE; slot_count++) {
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

void journal_close(void)
{
    if (fd >= 0)
        close(TAKE_FD(fd));
    free(TAKE(spare));
}

long journal_add(const json_t *item)
{
    AUTO_FREE char *text = json_print(item);
    if (!open_file() || !write_slot(spare_count ? spare[spare_count - 1] : slot_count, text))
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
