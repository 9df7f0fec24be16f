#include "paddock/skill/skill_tar.h"

#include "common/skill/skill_tree.h"
#include "paddock/base/file.h"

#include <archive.h>
#include <archive_entry.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define ENTRIES_MAX 10000
#define CONTENTS_MAX ((off_t)(64 * MIB))
#define TAR_MAX (96 * MIB) /* inflated, with its headers */
#define HEADER_MAX MIB     /* libarchive keeps an entry's headers in memory, at many times their size */
#define PIECE (64 * KIB)
#define MEASURE_SECONDS 10 /* of processor time. A real skill takes less than one */
#define TOP_BYTES 4096

static const struct error too_large = {"too_large",
                                       "A skill has at most 10,000 entries and 64 MiB once unpacked."};
static const struct error damaged = {
    "invalid_request", "The skill is not a whole tar, plain or gzip. Make it with: tar -C FOLDER -c ."};

/* Two libarchive readers in a row: one decompresses, and the other reads the tar. A single call into
 * libarchive can consume any amount of input, so the limits are enforced on the bytes that pass between the
 * two. */
struct reader {
    struct archive *inflater, *tar;
    size_t taken, allowed;
    char *inflated, *contents; /* each of PIECE bytes */
};

static la_ssize_t inflate_piece(struct archive *tar, void *arg, const void **piece)
{
    struct reader *reader = arg;
    la_ssize_t size = archive_read_data(reader->inflater, reader->inflated, PIECE);
    *piece = reader->inflated;
    return size < 0 || (reader->taken += size) > reader->allowed ? -1 : size;
}

static int fail_to_read(const struct reader *reader, struct error *err)
{
    *err = reader->taken > reader->allowed ? too_large : damaged;
    return -1;
}

static int open_reader(struct reader *reader, const void *tar, size_t size, struct error *err)
{
    *reader = (struct reader){.inflater = must(archive_read_new()),
                              .tar = must(archive_read_new()),
                              .allowed = TAR_MAX,
                              .inflated = xcalloc(PIECE),
                              .contents = xcalloc(PIECE)};
    archive_read_support_format_raw(reader->inflater);
    archive_read_support_format_tar(reader->tar);
    /* The compression is named explicitly. Left to guess, libarchive would undo gzip within gzip, and each
     * layer can grow a thousandfold. */
    if (size >= 2 && !memcmp(tar, "\x1f\x8b", 2))
        archive_read_append_filter(reader->inflater, ARCHIVE_FILTER_GZIP);
    if (!size || archive_read_open_memory(reader->inflater, tar, size) ||
        archive_read_next_header(reader->inflater, &(struct archive_entry *){NULL}) ||
        archive_read_open(reader->tar, reader, NULL, inflate_piece, NULL))
        return fail_to_read(reader, err);
    return 0;
}

static void close_reader(struct reader *reader)
{
    archive_read_free(reader->tar);
    archive_read_free(reader->inflater);
    free(reader->inflated);
    free(reader->contents);
}

/* Returns 1 with an entry that lasts until the next call, or 0 at the end. */
static int read_entry(struct reader *reader, struct skill_entry *entry, struct error *err)
{
    struct archive_entry *header;
    reader->allowed = MIN(reader->taken + HEADER_MAX, TAR_MAX);
    int status = archive_read_next_header(reader->tar, &header);
    if (status == ARCHIVE_EOF)
        return 0;
    /* A name that is not ASCII gives a warning. */
    if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(header) ||
        archive_entry_size(header) < 0)
        return fail_to_read(reader, err);
    reader->allowed = TAR_MAX;
    *entry = (struct skill_entry){.path = archive_entry_pathname(header),
                                  .target = archive_entry_hardlink(header),
                                  .size = archive_entry_size(header),
                                  .executable = archive_entry_perm(header) & 0111};
    if (entry->target) {
        entry->kind = SKILL_HARD_LINK;
    } else if (archive_entry_filetype(header) == AE_IFLNK) {
        entry->kind = SKILL_SYMLINK;
        entry->target = archive_entry_symlink(header) ? archive_entry_symlink(header) : "";
    } else if (archive_entry_filetype(header) == AE_IFDIR) {
        entry->kind = SKILL_FOLDER;
    } else if (archive_entry_filetype(header) != AE_IFREG) {
        return fail(err, "invalid_request", "The tar's entry \"%.200s\" is not a file, a folder or a link.",
                    entry->path);
    }
    return 1;
}

/* With a `file` of -1, they are only read. A sparse file's holes come as zeros, but for one at its end. */
static int copy_contents(struct reader *reader, const struct skill_entry *entry, int file, struct error *err)
{
    off_t left = entry->size;
    for (la_ssize_t size;
         left && (size = archive_read_data(reader->tar, reader->contents, MIN((size_t)left, PIECE)));
         left -= size) {
        if (size < 0)
            return fail_to_read(reader, err);
        if (file >= 0 && file_write_all(file, reader->contents, size))
            return fail_errno(err, "write %.200s", entry->path);
    }
    if (archive_read_data_skip(reader->tar))
        return fail_to_read(reader, err);
    return file >= 0 && left && ftruncate(file, entry->size) ? fail_errno(err, "write %.200s", entry->path)
                                                             : 0;
}

static double processor_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static int add_entries(struct reader *reader, struct skill_tree *tree, double seconds, struct error *err)
{
    double deadline = processor_seconds() + seconds;
    struct skill_entry entry = {0};
    off_t left = CONTENTS_MAX;
    int found;
    for (size_t count = 0; (found = read_entry(reader, &entry, err)) > 0; count++) {
        AUTO_CLOSE int file = -1;
        if (count == ENTRIES_MAX || entry.size > left)
            return fail(err, too_large.code, "%s", too_large.detail);
        if (processor_seconds() > deadline)
            return fail(err, too_large.code,
                        "The tar takes too long to read. Leave out its extended attributes.");
        left -= entry.size;
        if (skill_tree_add(tree, &entry, &file, err) || copy_contents(reader, &entry, file, err))
            return -1;
    }
    return found;
}

static int read_into(struct skill_tree *tree, const void *tar, size_t size, double seconds, struct error *err)
{
    struct reader reader;
    int result = open_reader(&reader, tar, size, err) ? -1 : add_entries(&reader, tree, seconds, err);
    close_reader(&reader);
    return result;
}

int skill_tar_inspect(const void *tar, size_t size, const char *name, struct skill_tar_facts *facts,
                      struct error *err)
{
    AUTO_SKILL_TREE struct skill_tree tree = {.folder = -1};
    if (read_into(&tree, tar, size, MEASURE_SECONDS, err))
        return -1;
    const char *folder = skill_tree_folder(&tree, name);
    facts->room = TOP_BYTES + tree.room;
    snprintf(facts->folder, sizeof facts->folder, "%s", folder ? folder : "");
    return 0;
}

int skill_tar_measure(const void *tar, size_t size, off_t *room, struct error *err)
{
    struct skill_tar_facts facts;
    if (skill_tar_inspect(tar, size, "", &facts, err))
        return -1;
    *room = facts.room;
    return 0;
}

int skill_tar_unpack(const void *tar, size_t size, int folder, struct error *err)
{
    AUTO_SKILL_TREE struct skill_tree tree = {.folder = folder};
    return read_into(&tree, tar, size, INFINITY, err);
}

bool skill_tar_is_at_fault(const struct error *err)
{
    return !strcmp(err->code, too_large.code) || !strcmp(err->code, damaged.code);
}
