/* Downloads and uploads of one file. */
#include "worker/guest/files/attempt.h"
#include "worker/guest/files/encoding.h"
#include "worker/guest/files/entry.h"
#include "worker/guest/files/metadata.h"
#include "worker/guest/files/operations.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/save.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#define BLOCK_SIZE (256 * KIB)
#define WRITEBACK_SIZE (8 * MIB)
#define RECODED_SIZE_MAX (16 * MIB)

/* The kernel's own files claim to be empty or, in /sys, a page long. */
static bool is_generated(int file, off_t size)
{
    struct statfs system;
    char first;
    if (!size)
        return pread(file, &first, 1, 0) != 0;
    return !fstatfs(file, &system) && system.f_type == SYSFS_MAGIC;
}

static int send_generated(int file, const char *path, struct error *err)
{
    AUTO_FREE char *block = must(malloc(BLOCK_SIZE));
    ssize_t got = read(file, block, BLOCK_SIZE);
    if (got >= 0)
        wire_begin();
    for (; got > 0 && !wire_stopped(); got = read(file, block, BLOCK_SIZE))
        wire_send_bytes(block, got);
    return got < 0 ? path_fail(err, "read", path) : 0;
}

static int send_range(int file, json_int_t size, const json_t *range, struct error *err)
{
    json_int_t first = json_int(range, "first"), end = size;
    if (json_get(range, "suffix"))
        first = json_int(range, "suffix") < size ? size - json_int(range, "suffix") : 0;
    if (json_get(range, "last") && json_int(range, "last") < size)
        end = json_int(range, "last") + 1;
    if (range && first >= end) {
        wire_send("begin", json_pack("{s:I}", "size", size));
        return 0;
    }
    wire_send("begin", json_pack("{s:I,s:I,s:I}", "size", size, "first", first, "count", end - first));
    return wire_send_file(file, first, end - first) ? fail(err, "conflict", "The download broke off.") : 0;
}

json_t *transfer_download(const json_t *request, const char *path, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int file = path_open_file(path, &status, err);
    if (file < 0 || (is_generated(file, status.st_size)
                         ? send_generated(file, path, err)
                         : send_range(file, status.st_size, json_get(request, "range"), err)))
        return NULL;
    return json_object();
}

static int receive_into(int file, const char *path, struct error *err)
{
    AUTO_FREE char *block = must(malloc(BLOCK_SIZE));
    ssize_t got;
    for (size_t unsynced = 0; (got = wire_receive(block, BLOCK_SIZE, err)) > 0; unsynced += got) {
        if (file_write_all(file, block, got))
            return path_fail(err, "write", path);
        /* Let the disk work meanwhile, so that little is left for the final sync. */
        if (unsynced >= WRITEBACK_SIZE) {
            sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
            unsynced = 0;
        }
    }
    return (int)got;
}

/* NULL unless the file is text in UTF-16 or UTF-32. */
static const struct encoding *wide_encoding_of(const char *path)
{
    char start[ENCODING_SNIFF_SIZE];
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    ssize_t got = file < 0 ? -1 : file_read_all(file, start, sizeof start);
    const struct encoding *encoding = got < 0 ? NULL : encoding_detect(start, got);
    return encoding && encoding->unit > 1 ? encoding : NULL;
}

/* Rewrites a draft of UTF-8 text in the encoding of the file to which it will be appended. */
static int recode_draft(struct save *save, struct error *err)
{
    if (save_lock(save, err))
        return -1;
    const struct encoding *encoding = wide_encoding_of(save->path);
    if (!encoding)
        return 0;
    int draft = save->draft.fd;
    AUTO_FREE char *text = must(malloc(RECODED_SIZE_MAX + 1));
    ssize_t size = lseek(draft, 0, SEEK_SET) ? -1 : file_read_all(draft, text, RECODED_SIZE_MAX + 1);
    if (size > (ssize_t)RECODED_SIZE_MAX)
        return fail(err, "too_large", "%.400s is in %s. Append at most 16 MiB of text to it at a time.",
                    save->path, encoding->name);
    FILE *out = size < 0 || lseek(draft, 0, SEEK_SET) || ftruncate(draft, 0)
                    ? NULL
                    : fdopen(fcntl(draft, F_DUPFD_CLOEXEC, 0), "w");
    if (!out)
        return path_fail(err, "append to", save->path);
    bool failed = !encoding_write(encoding, text, size, out) || ferror(out);
    return fclose(out) || failed ? path_fail(err, "append to", save->path) : 0;
}

json_t *transfer_upload(const json_t *request, const char *path, struct error *err)
{
    AUTO_SAVE struct save save = SAVE_NONE;
    int mode = json_get(request, "mode") ? (int)json_int(request, "mode") & 07777 : -1;
    bool append = json_flag(request, "append");
    if (save_open(&save, path, err))
        return NULL;
    save.metadata = json_get(request, "metadata");
    if (json_object_size(save.metadata) && metadata_replace(save.draft.fd, save.metadata)) {
        path_fail(err, "set the metadata of", path);
        return NULL;
    }
    attempt_begin();
    if (receive_into(save.draft.fd, path, err) || attempt_claim(err) ||
        (append && json_flag(request, "text") && recode_draft(&save, err)) ||
        (append ? save_append : save_replace)(&save, mode, err))
        return NULL;
    return entry_of(path, err);
}
