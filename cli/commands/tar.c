/* Packs and unpacks folders with libarchive. */
#include "cli/commands/tar.h"

#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"

#include <archive.h>
#include <archive_entry.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <unistd.h>

#define BLOCK 512
#define PIECE (64 * KIB)
#define SAFELY                                                                                               \
    (ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT |                                     \
     ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS)

struct tar_packer {
    struct archive *disk, *tar;
    struct archive_entry *entry;
    struct evbuffer *out;
    char *top; /* the folder, ending in "/." */
    bool in_file, ended;
};

static int trouble(struct archive *archive, const char *verb, const char *path, struct error *err)
{
    const char *text = archive_error_string(archive);
    int number = archive_errno(archive);
    return fail(err, "invalid_request", "%s %s: %s%s%s", verb, path, text ? text : "failed",
                number > 0 ? ": " : "", number > 0 ? strerror(number) : "");
}

static la_ssize_t on_packed(struct archive *archive, void *out, const void *data, size_t size)
{
    return evbuffer_add(out, data, size) ? -1 : (la_ssize_t)size;
}

struct tar_packer *tar_pack(const char *folder, struct error *err)
{
    struct tar_packer *packer = xcalloc(sizeof *packer);
    *packer = (struct tar_packer){.disk = must(archive_read_disk_new()),
                                  .tar = must(archive_write_new()),
                                  .entry = must(archive_entry_new()),
                                  .out = must(evbuffer_new()),
                                  .top = xprintf("%s/.", folder)};
    archive_read_disk_set_behavior(packer->disk, ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
                                                     ARCHIVE_READDISK_NO_FFLAGS | ARCHIVE_READDISK_NO_SPARSE);
    archive_write_set_format_gnutar(packer->tar); /* its names are bytes, whatever the locale */
    archive_write_set_bytes_per_block(packer->tar, 0);
    if (!archive_write_open(packer->tar, packer->out, NULL, on_packed, NULL) &&
        !archive_read_disk_open(packer->disk, packer->top))
        return packer;
    trouble(packer->disk, "read", folder, err);
    tar_free(packer);
    return NULL;
}

static int pack_next(struct tar_packer *packer, struct error *err)
{
    int status = archive_read_next_header2(packer->disk, packer->entry);
    if ((packer->ended = status == ARCHIVE_EOF))
        return archive_write_close(packer->tar) ? trouble(packer->tar, "pack", packer->top, err) : 0;
    if (status)
        return trouble(packer->disk, "read", packer->top, err);
    archive_read_disk_descend(packer->disk);
    AUTO_FREE char *path = xstrdup(archive_entry_pathname(packer->entry));
    mode_t kind = archive_entry_filetype(packer->entry);
    if (strlen(path) <= strlen(packer->top))
        return 0;
    const char *name = path + strlen(packer->top) + 1;
    if (kind != AE_IFREG && kind != AE_IFDIR && kind != AE_IFLNK) {
        output_line(stderr, "paddock: left out %s, which is a special file", name);
        return 0;
    }
    archive_entry_copy_pathname(packer->entry, name);
    packer->in_file = kind == AE_IFREG;
    return archive_write_header(packer->tar, packer->entry) < ARCHIVE_WARN
               ? trouble(packer->tar, "pack", name, err)
               : 0;
}

static int pack_data(struct tar_packer *packer, struct error *err)
{
    char piece[PIECE];
    la_ssize_t got = archive_read_data(packer->disk, piece, sizeof piece);
    if (got < 0)
        return trouble(packer->disk, "read", archive_entry_pathname(packer->entry), err);
    packer->in_file = got > 0;
    return archive_write_data(packer->tar, piece, got) < 0 ? trouble(packer->tar, "pack", packer->top, err)
                                                           : 0;
}

ssize_t tar_read(struct tar_packer *packer, void *data, size_t size, struct error *err)
{
    while (!packer->ended && evbuffer_get_length(packer->out) < size)
        if (packer->in_file ? pack_data(packer, err) : pack_next(packer, err))
            return -1;
    return evbuffer_remove(packer->out, data, size);
}

void tar_free(struct tar_packer *packer)
{
    if (!packer)
        return;
    /* Closing pads an unfinished file to its size, which may be huge. */
    evbuffer_freeze(packer->out, 0);
    archive_write_free(packer->tar);
    archive_read_free(packer->disk);
    archive_entry_free(packer->entry);
    evbuffer_free(packer->out);
    free(packer->top);
    free(packer);
}

int64_t tar_estimate(const char *folder)
{
    int64_t size = 0;
    FTS *walk = fts_open((char *[]){PATH("%s/.", folder), NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_DP)
            size += BLOCK +
                    (entry->fts_info == FTS_F ? (entry->fts_statp->st_size + BLOCK - 1) / BLOCK * BLOCK : 0);
    if (walk)
        fts_close(walk);
    return size;
}

static int unpack_entry(struct archive *tar, struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry);
    mode_t kind = archive_entry_filetype(entry);
    if (!name)
        return fail(err, "invalid_request", "the archive has an entry with no name");
    if (!name[strspn(name, "./")] && !strstr(name, ".."))
        return 0; /* the folder itself, which is the user's */
    if (archive_entry_hardlink(entry)) {
        archive_entry_set_size(entry, 0); /* data would be written through the link */
    } else if (kind != AE_IFREG && kind != AE_IFDIR && kind != AE_IFLNK) {
        output_line(stderr, "paddock: left out %s, which is a special file", name);
        return 0;
    }
    /* With 0700 set, libarchive does not chmod the folder at the end, when its name might have become a link.
     */
    archive_entry_set_perm(entry, (archive_entry_perm(entry) & 0777) | (kind == AE_IFDIR ? 0700 : 0));
    if (kind != AE_IFREG || archive_entry_hardlink(entry)) {
        archive_entry_unset_mtime(entry);
        archive_entry_unset_atime(entry);
    }
    int flags = SAFELY | (archive_entry_mtime_is_set(entry) ? ARCHIVE_EXTRACT_TIME : 0);
    return archive_read_extract(tar, entry, flags) ? trouble(tar, "unpack", name, err) : 0;
}

static int unpack_here(struct archive *tar, int fd, struct error *err)
{
    struct archive_entry *entry;
    archive_read_support_format_tar(tar);
    int status = archive_read_open_fd(tar, fd, PIECE);
    /* A warning here is about a name that the locale cannot show. Its bytes are kept. */
    while (status >= ARCHIVE_WARN && (status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF)
        if (status >= ARCHIVE_WARN && unpack_entry(tar, entry, err))
            return -1;
    return status == ARCHIVE_EOF ? 0 : trouble(tar, "read", "the archive", err);
}

int tar_unpack(int tar, int folder, struct error *err)
{
    AUTO_CLOSE int before = open(".", O_PATH | O_CLOEXEC);
    if (before < 0 || fchdir(folder))
        return fail_errno(err, "enter the folder to unpack in");
    struct archive *archive = must(archive_read_new());
    int result = unpack_here(archive, tar, err);
    archive_read_free(archive);
    return fchdir(before) ? fail_errno(err, "return to the working directory") : result;
}
