/* A tar that a worker could not unpack would fail every call in the scopes that see it, so it is refused
 * here. */
#include "server/skills.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#define ENTRIES_MAX 10000
#define UNPACKED_MAX (64 * MIB)

static bool stays_inside(const char *path)
{
    AUTO_FREE char *padded = xprintf("/%s/", path);
    return *path != '/' && !strstr(padded, "/../");
}

static int check_entry(struct archive_entry *entry, struct error *err)
{
    const char *path = archive_entry_pathname(entry), *linked = archive_entry_hardlink(entry);
    mode_t kind = archive_entry_filetype(entry);
    if (!path || !stays_inside(path) || (linked && !stays_inside(linked)))
        return fail(err, "invalid_request",
                    "The tar's entry \"%.200s\" leads out of the skill. Make it with: tar -C FOLDER -c .",
                    path ? path : "");
    if (!linked && kind != AE_IFREG && kind != AE_IFDIR && kind != AE_IFLNK)
        return fail(err, "invalid_request", "The tar's entry \"%.200s\" is not a file, a folder or a link.",
                    path);
    return 0;
}

static int check_entries(struct archive *tar, struct error *err)
{
    struct archive_entry *entry;
    uint64_t entries = 0, bytes = 0;
    for (int status; (status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF;) {
        if (status < ARCHIVE_WARN)
            return fail(err, "invalid_request", "The body is not a whole tar, plain or gzip.");
        bytes += (uint64_t)archive_entry_size(entry);
        if (++entries > ENTRIES_MAX || bytes > UNPACKED_MAX ||
            archive_filter_bytes(tar, 0) > (int64_t)(2 * UNPACKED_MAX))
            return fail(err, "too_large", "A skill has at most 10,000 entries and 64 MiB once unpacked.");
        if (check_entry(entry, err))
            return -1;
    }
    return 0;
}

void skills_put(struct call *call)
{
    struct error err = {"invalid_request",
                        "The body is not a tar, plain or gzip. Make it with: tar -C FOLDER -c ."};
    struct archive *tar = must(archive_read_new());
    archive_read_support_format_tar(tar);
    archive_read_support_filter_gzip(tar);
    size_t size = evbuffer_get_length(call->data);
    if (!size || archive_read_open_memory(tar, evbuffer_pullup(call->data, -1), size) ||
        check_entries(tar, &err))
        call_fail(call, &err);
    else
        call_query(call, call_reply_result);
    archive_read_free(tar);
}
