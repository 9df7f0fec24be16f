/* An archive from a sandbox changes nothing outside the folder that it is unpacked in. */
/* Links: cli/commands/tar.c cli/terminal/output.c */
#include "cli/commands/tar.h"
#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "tests/unit/tap.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct member {
    char kind; /* f, d, l (symbolic link), h (hard link) or p (FIFO) */
    const char *name, *link;
};

#define UNPACK(...) unpack((struct member[]){__VA_ARGS__, {0}})

static char top[] = "/tmp/paddock-tar-XXXXXX";
static int rounds;

static void add(struct archive *tar, const struct member *member)
{
    struct archive_entry *entry = archive_entry_new();
    mode_t kind = member->kind == 'd'   ? AE_IFDIR
                  : member->kind == 'l' ? AE_IFLNK
                  : member->kind == 'p' ? AE_IFIFO
                                        : AE_IFREG;
    archive_entry_set_pathname(entry, member->name);
    archive_entry_set_mode(entry, kind | 06555);
    archive_entry_set_mtime(entry, 1000, 0);
    archive_entry_set_size(entry, kind == AE_IFREG ? 3 : 0);
    if (member->link)
        (member->kind == 'l' ? archive_entry_set_symlink : archive_entry_set_hardlink)(entry, member->link);
    archive_write_header(tar, entry);
    archive_write_data(tar, "new", 3);
    archive_entry_free(entry);
}

/* Into a new folder beside `outside`. */
static int unpack(const struct member *members)
{
    struct error err;
    AUTO_CLOSE int fd = memfd_create("tar", MFD_CLOEXEC);
    struct archive *tar = archive_write_new();
    archive_write_set_format_pax(tar);
    archive_write_open_fd(tar, fd);
    for (; members->kind; members++)
        add(tar, members);
    archive_write_free(tar);
    lseek(fd, 0, SEEK_SET);
    mkdir(PATH("%s/%d", top, ++rounds), 0755);
    AUTO_CLOSE int folder = open(PATH("%s/%d", top, rounds), O_RDONLY | O_CLOEXEC);
    return tar_unpack(fd, folder, &err);
}

static bool outside_is_untouched(void)
{
    struct error err;
    struct stat file, folder;
    AUTO_FREE char *text = file_load(PATH("%s/outside/file", top), &err);
    return text && !strcmp(text, "old") && !stat(PATH("%s/outside/file", top), &file) &&
           !stat(PATH("%s/outside", top), &folder) && file.st_nlink == 1 && (file.st_mode & 07777) == 0600 &&
           (folder.st_mode & 07777) == 0700 && file.st_mtime != 1000 && folder.st_mtime != 1000;
}

static void test_escapes(void)
{
    const char *file = PATH("%s/outside/file", top);
    const struct member folder_link = {'l', "out", "../outside"}, file_link = {'l', "out", file};
    ok(UNPACK({'f', "../outside/file", NULL}) && outside_is_untouched(), "a name with .. is refused");
    ok(UNPACK({'f', file, NULL}) && outside_is_untouched(), "an absolute name is refused");
    ok(UNPACK(folder_link, {'f', "out/file", NULL}) && outside_is_untouched(),
       "a path through a link is refused");
    ok(!UNPACK(file_link, {'f', "out", NULL}) && outside_is_untouched(), "a file replaces a link");
    ok(!UNPACK(folder_link, {'d', "out", NULL}, {'f', "out/file", NULL}) && outside_is_untouched(),
       "a folder replaces a link");
    ok(!UNPACK({'d', "out", NULL}, folder_link) && outside_is_untouched(), "a link replaces a folder");
    ok(UNPACK({'h', "hard", file}) && outside_is_untouched(), "an absolute hard link is refused");
    ok(UNPACK({'h', "hard", "../outside/file"}) && outside_is_untouched(), "a hard link with .. is refused");
    ok(UNPACK(folder_link, {'h', "hard", "out/file"}) && outside_is_untouched(),
       "a hard link through a link is refused");
    ok(!UNPACK(file_link, {'h', "hard", "out"}) && outside_is_untouched(), "a hard link to a link is a link");
}

static void test_modes(void)
{
    struct stat status = {0};
    is_int(UNPACK({'d', "./", NULL}, {'f', "program", NULL}, {'p', "pipe", NULL}), 0,
           "a harmless archive unpacks");
    stat(PATH("%s/%d/program", top, rounds), &status);
    is_int(status.st_mode & 07777, 0555, "nothing is set-id");
    ok(access(PATH("%s/%d/pipe", top, rounds), F_OK), "special files are left out");
}

int main(void)
{
    struct error err;
    umask(022);
    if (!mkdtemp(top) || mkdir(PATH("%s/outside", top), 0700) ||
        file_save(PATH("%s/outside/file", top), "old", 0600, &err))
        return 1;
    test_escapes();
    test_modes();
    return process_remove_tree(top, &err) ? 1 : tap_done();
}
