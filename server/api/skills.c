/* A tar that a worker could not unpack would fail every call in the scopes that see it, so it is refused
 * here. */
#include "server/api/skills.h"

#include "server/call/call_query.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#define ENTRIES_MAX 10000
#define UNPACKED_MAX (64 * MIB)
#define TAR_MAX (UNPACKED_MAX + 32 * MIB) /* with its headers */

static const struct error too_large = {"too_large",
                                       "A skill has at most 10,000 entries and 64 MiB once unpacked."};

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
        if (++entries > ENTRIES_MAX || bytes > UNPACKED_MAX)
            return fail(err, too_large.code, "%s", too_large.detail);
        if (check_entry(entry, err))
            return -1;
    }
    return 0;
}

/* The body, inflated. This runs on the loop, and libarchive can skip any amount within one call, so the bytes
 * are counted as it takes them. */
struct source {
    struct archive *inflater;
    size_t taken;
};

static la_ssize_t read_source(struct archive *tar, void *arg, const void **block)
{
    struct source *source = arg;
    size_t size;
    int status = archive_read_data_block(source->inflater, block, &size, &(la_int64_t){0});
    if (status != ARCHIVE_OK)
        return status == ARCHIVE_EOF ? 0 : -1;
    source->taken += size;
    return source->taken > TAR_MAX ? -1 : (la_ssize_t)size;
}

static int open_source(struct source *source, struct evbuffer *body)
{
    size_t size = evbuffer_get_length(body);
    const unsigned char *bytes = evbuffer_pullup(body, -1);
    archive_read_support_format_raw(source->inflater);
    /* Left to guess, it would undo gzip within gzip, and each layer can grow a thousandfold. */
    if (size >= 2 && !memcmp(bytes, "\x1f\x8b", 2))
        archive_read_append_filter(source->inflater, ARCHIVE_FILTER_GZIP);
    return !size || archive_read_open_memory(source->inflater, bytes, size) ||
           archive_read_next_header(source->inflater, &(struct archive_entry *){NULL});
}

void skills_put(struct call *call)
{
    struct error err = {"invalid_request",
                        "The body is not a tar, plain or gzip. Make it with: tar -C FOLDER -c ."};
    struct source source = {.inflater = must(archive_read_new())};
    struct archive *tar = must(archive_read_new());
    archive_read_support_format_tar(tar);
    if (open_source(&source, call->data) || archive_read_open(tar, &source, NULL, read_source, NULL) ||
        check_entries(tar, &err))
        call_fail(call, source.taken > TAR_MAX ? &too_large : &err);
    else
        call_query(call, call_reply_result);
    archive_read_free(tar);
    archive_read_free(source.inflater);
}
