/* A folder as a tar archive, both ways. libarchive only reads and writes the format: its disk modules look up
 * users through the C library, which a static program cannot do. */
#include "worker/guest/files/operations.h"
#include "worker/guest/files/path.h"
#include "worker/guest/files/readers.h"
#include "worker/guest/files/tree_writer.h"
#include "worker/guest/files/walk.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define AUTO_TAR __attribute__((cleanup(tar_clear)))
#define BLOCK_SIZE (128 * KIB)
#define ENTRIES_MAX 1000000

struct tar {
    struct archive *archive;
    struct archive_entry *entry;
    char *block;
    bool failed; /* sending: write no more. Receiving: the stream broke, and `error` says so */
    struct error error;
    json_int_t entries, skipped;
};

static void tar_clear(struct tar *tar)
{
    archive_free(tar->archive);
    free(tar->block);
}

static la_ssize_t send_block(struct archive *archive, void *arg, const void *block, size_t size)
{
    const struct tar *tar = arg;
    if (tar->failed || wire_stopped())
        return -1;
    wire_send_bytes(block, size);
    return (la_ssize_t)size;
}

static int cannot_pack(const struct tar *tar, const char *path, struct error *err)
{
    return fail(err, "internal", "Cannot archive %.300s: %s", path,
                archive_error_string(tar->archive) ?: "the stream closed");
}

static int pack_contents(struct tar *tar, int file, off_t size, const char *path, struct error *err)
{
    for (ssize_t got; size > 0; size -= got) {
        got = file_read_all(file, tar->block, (size_t)size < BLOCK_SIZE ? (size_t)size : BLOCK_SIZE);
        if (got < 0)
            return path_fail(err, "read", path);
        if (!got)
            return fail(err, "conflict", "%.400s shrank while it was archived. Try again.", path);
        if (archive_write_data(tar->archive, tar->block, got) != got)
            return cannot_pack(tar, path, err);
    }
    return 0;
}

static enum walk_step pack_node(void *arg, const struct walk_node *node, struct error *err)
{
    struct tar *tar = arg;
    struct stat status;
    char target[PATH_MAX] = "";
    if (!S_ISREG(node->type) && !S_ISDIR(node->type) && !S_ISLNK(node->type))
        return WALK_ON;
    AUTO_CLOSE int fd =
        openat(node->folder, node->name,
               O_CLOEXEC | O_NOFOLLOW | (S_ISREG(node->type) ? O_RDONLY | O_NONBLOCK : O_PATH));
    if (fd >= 0 && S_ISREG(node->type))
        readers_join(fd);
    if (fd < 0 || fstat(fd, &status) ||
        (S_ISLNK(status.st_mode) && readlinkat(node->folder, node->name, target, sizeof target - 1) < 0))
        return errno == ENOENT ? WALK_PRUNE : path_fail(err, "read", node->path);
    archive_entry_clear(tar->entry);
    archive_entry_copy_stat(tar->entry, &status);
    archive_entry_copy_pathname(tar->entry, node->relative);
    if (target[0])
        archive_entry_copy_symlink(tar->entry, target);
    if (archive_write_header(tar->archive, tar->entry) < ARCHIVE_WARN)
        return cannot_pack(tar, node->path, err);
    return S_ISREG(status.st_mode) ? pack_contents(tar, fd, status.st_size, node->path, err) : WALK_ON;
}

static int pack(struct tar *tar, const char *path, bool gzip, struct error *err)
{
    struct walk walk = {.visit = pack_node, .arg = tar, .strict = true};
    /* GNU's format holds names as bytes, of any length. */
    if (archive_write_set_format_gnutar(tar->archive) ||
        (gzip && archive_write_add_filter_gzip(tar->archive)) ||
        archive_write_set_bytes_per_block(tar->archive, BLOCK_SIZE) ||
        archive_write_set_bytes_in_last_block(tar->archive, 1) ||
        archive_write_open(tar->archive, tar, NULL, send_block, NULL))
        return cannot_pack(tar, path, err);
    if (walk_tree(&walk, path, err))
        return -1;
    return archive_write_close(tar->archive) ? cannot_pack(tar, path, err) : 0;
}

json_t *tar_get(const json_t *request, const char *path, struct error *err)
{
    AUTO_CLOSE int folder = path_open_folder(path, err);
    if (folder < 0)
        return NULL;
    AUTO_TAR struct tar tar = {.archive = must(archive_write_new()),
                               .entry = must(archive_entry_new()),
                               .block = must(malloc(BLOCK_SIZE))};
    /* `failed` keeps libarchive from sending the end marker, which would make the archive look complete. */
    tar.failed = pack(&tar, path, json_flag(request, "gzip"), err) != 0;
    archive_entry_free(tar.entry);
    return tar.failed ? NULL : json_object();
}

static la_ssize_t receive_block(struct archive *archive, void *arg, const void **block)
{
    struct tar *tar = arg;
    ssize_t got = wire_receive(tar->block, BLOCK_SIZE, &tar->error);
    tar->failed |= got < 0;
    *block = tar->block;
    return got;
}

static int cannot_unpack(const struct tar *tar, struct error *err)
{
    if (tar->failed)
        return fail(err, tar->error.code, "%s", tar->error.detail);
    return fail(err, "invalid_request", "The body is not a whole tar archive, plain or gzip: %s",
                archive_error_string(tar->archive) ?: "it is damaged");
}

static int unpack_contents(void *arg, int file, const char *path, struct error *err)
{
    struct tar *tar = arg;
    const void *block;
    size_t size;
    la_int64_t offset;
    for (int result;
         (result = archive_read_data_block(tar->archive, &block, &size, &offset)) != ARCHIVE_EOF;) {
        if (result != ARCHIVE_OK || wire_stopped())
            return cannot_unpack(tar, err);
        if (lseek(file, offset, SEEK_SET) < 0 || file_write_all(file, block, size))
            return path_fail(err, "write", path);
    }
    /* A sparse file may end in a hole. */
    return ftruncate(file, archive_entry_size(tar->entry)) ? path_fail(err, "write", path) : 0;
}

static int clean_name(const char *name, char clean[PATH_MAX], struct error *err)
{
    if (!name || name[0] == '/')
        return fail(err, "invalid_path",
                    "The archive holds the absolute name '%.400s'. Make it with relative names.", name ?: "");
    return path_clean(name, strlen(name), clean, err);
}

static int unpack_entry(struct tar *tar, struct tree_writer *writer, struct error *err)
{
    char name[PATH_MAX] = "", earlier[PATH_MAX] = "";
    const char *hard = archive_entry_hardlink(tar->entry);
    struct tree_writer_entry entry = {
        .name = name,
        .mode = archive_entry_mode(tar->entry),
        .modified = {archive_entry_mtime(tar->entry), archive_entry_mtime_nsec(tar->entry)},
        .target = archive_entry_symlink(tar->entry) ?: "",
        .same_as = hard ? earlier : NULL,
        .fill = unpack_contents,
        .arg = tar};
    if (clean_name(archive_entry_pathname(tar->entry), name, err) || (hard && clean_name(hard, earlier, err)))
        return -1;
    if (!name[0] && S_ISDIR(entry.mode))
        return 0;
    if (!name[0] || (hard && !earlier[0]))
        return fail(err, "invalid_path", "The archive holds a file with no name.");
    if (tar->entries + tar->skipped == ENTRIES_MAX)
        return fail(err, "too_large", "An archive may hold %d entries. Send it in parts.", ENTRIES_MAX);
    if (!hard && !S_ISREG(entry.mode) && !S_ISDIR(entry.mode) && !S_ISLNK(entry.mode)) {
        tar->skipped++;
        return 0;
    }
    tar->entries++;
    return tree_writer_add(writer, &entry, err);
}

static int unpack(struct tar *tar, const char *path, struct error *err)
{
    AUTO_TREE_WRITER struct tree_writer writer = TREE_WRITER_NONE;
    if (archive_read_support_format_tar(tar->archive) || archive_read_support_filter_gzip(tar->archive) ||
        archive_read_open(tar->archive, tar, NULL, receive_block, NULL))
        return cannot_unpack(tar, err);
    if (path_make_folder(path, err) || tree_writer_open(&writer, path, err))
        return -1;
    /* A warning says that a name is not ASCII, and was kept as bytes. */
    for (int result; (result = archive_read_next_header(tar->archive, &tar->entry)) != ARCHIVE_EOF;) {
        if ((result != ARCHIVE_OK && result != ARCHIVE_WARN) || wire_stopped())
            return cannot_unpack(tar, err);
        if (unpack_entry(tar, &writer, err))
            return -1;
    }
    ssize_t padding = 1;
    while (padding > 0)
        padding = wire_receive(tar->block, BLOCK_SIZE, err);
    return padding ? -1 : tree_writer_finish(&writer, err);
}

json_t *tar_put(const json_t *request, const char *path, struct error *err)
{
    AUTO_TAR struct tar tar = {.archive = must(archive_read_new()), .block = must(malloc(BLOCK_SIZE))};
    wire_begin();
    return unpack(&tar, path, err) ? NULL
                                   : json_pack("{s:I,s:I}", "entries", tar.entries, "skipped", tar.skipped);
}
