/* A skill's tar: what is accepted unpacks, and takes no more room than was measured. The input is tried as a
 * tar. Since few mutations keep a header's checksum right, it is also taken as a recipe for one. */
#include "paddock/skill/skill_tar.h"

#include "paddock/base/memory.h"

#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECIPE_ENTRIES 32

/* Gives the bytes that were freed. It goes by descriptors, since a path from the top may be too long. */
static off_t remove_all(int parent, const char *name)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW))
        abort();
    bool is_folder = S_ISDIR(status.st_mode);
    off_t bytes = is_folder || status.st_nlink == 1 ? status.st_blocks * 512 : 0;
    if (is_folder) {
        DIR *folder = must(fdopendir(openat(parent, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)));
        for (const struct dirent *entry; (entry = readdir(folder));)
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                bytes += remove_all(dirfd(folder), entry->d_name);
        closedir(folder);
    }
    if (unlinkat(parent, name, is_folder ? AT_REMOVEDIR : 0))
        abort();
    return bytes;
}

static void check(const void *tar, size_t size)
{
    char path[] = "/tmp/paddock-fuzz-skill-XXXXXX";
    struct error err;
    off_t room;
    if (skill_tar_measure(tar, size, &room, &err)) {
        if (!skill_tar_is_at_fault(&err))
            abort();
        return;
    }
    AUTO_CLOSE int folder = open(must(mkdtemp(path)), O_PATH | O_CLOEXEC);
    int failed = skill_tar_unpack(tar, size, folder, &err);
    if (remove_all(AT_FDCWD, path) > room || failed)
        abort();
}

/* Each two bits of the byte choose a part. There are few names, so that entries meet. */
static char *path_of(uint8_t byte)
{
    static const char *const parts[] = {"", "a/", "b/", "./"};
    static const char *const names[] = {"a", "b", ".", ".."};
    return xprintf("%s%s%s%s", parts[byte & 3], parts[byte >> 2 & 3], parts[byte >> 4 & 3], names[byte >> 6]);
}

static void write_entry(struct archive *writer, const uint8_t step[3])
{
    static const mode_t kinds[] = {AE_IFREG, AE_IFDIR, AE_IFLNK, AE_IFREG};
    AUTO_FREE char *path = path_of(step[1]), *target = path_of(step[2]);
    struct archive_entry *entry = must(archive_entry_new());
    size_t kind = step[0] % COUNT(kinds);
    archive_entry_set_pathname(entry, path);
    archive_entry_set_filetype(entry, kinds[kind]);
    archive_entry_set_size(entry, kind ? 0 : step[2] * 20);
    if (kind == 2)
        archive_entry_set_symlink(entry, target);
    else if (kind == 3)
        archive_entry_set_hardlink(entry, target);
    if (archive_write_header(writer, entry))
        abort();
    archive_entry_free(entry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char tar[RECIPE_ENTRIES * (8 * KIB)];
    size_t used;
    check(data, size);
    struct archive *writer = must(archive_write_new());
    if (archive_write_set_format_ustar(writer) || archive_write_open_memory(writer, tar, sizeof tar, &used))
        abort();
    for (size_t i = 0; i < size / 3 && i < RECIPE_ENTRIES; i++)
        write_entry(writer, data + 3 * i);
    archive_write_free(writer);
    check(tar, used);
    return 0;
}
