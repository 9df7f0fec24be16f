#include "worker/disks/disk.h"

#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/base/process.h"
#include "worker/base/settings.h"
#include "worker/disks/loan.h"
#include "worker/disks/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <linux/loop.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define SECTOR_SIZE 4096
#define ROOT_RESERVE_MB 2
#define JOURNAL_MB 16
#define SMALL_JOURNAL_MB 4
#define INODE_SIZE 256
#define BYTES_PER_INODE 8192
#define MOST_BYTES_PER_INODE 65536 /* of a disk that has grown from the smallest size */
#define SPARE_INODES 64
#define KERNEL_RESERVE_MAX ((off_t)(16 * MIB))
#define ATTACH_SECONDS 30
#define GROW_SECONDS 1800
#define POLL_MICROSECONDS 1000
#define MOUNTED_DEVICES "/sys/fs/ext4/loop"

/* Copies all but the holes. */
static int copy_data(int from, int to)
{
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || lseek(to, at, SEEK_SET) < 0)
            return -1;
        while (at < end)
            if (sendfile(to, from, &at, end - at) <= 0)
                return -1;
    }
    return errno == ENXIO ? 0 : -1;
}

struct geometry {
    off_t inodes;
    int journal_mb;
};

/* A disk that has grown keeps its small journal and has fewer inodes, so it holds more than a new one of its
 * size. If its files might not fit a new disk, that gets a small journal and fewer inodes too. */
static struct geometry geometry_for(off_t size, struct disk_load load)
{
    struct geometry usual = {size / BYTES_PER_INODE,
                             size < (off_t)(1024 * MIB) ? SMALL_JOURNAL_MB : JOURNAL_MB};
    off_t reserved =
        MIN(size / 50, KERNEL_RESERVE_MAX) + (off_t)((ROOT_RESERVE_MB + usual.journal_mb) * MIB) + size / 500;
    off_t lacking = MAX(0, load.bytes + usual.inodes * INODE_SIZE + reserved - size);
    off_t fewest = MAX(size / MOST_BYTES_PER_INODE, load.inodes + SPARE_INODES);
    return (struct geometry){MAX(usual.inodes - lacking / INODE_SIZE, fewest),
                             lacking ? SMALL_JOURNAL_MB : usual.journal_mb};
}

/* The file has no name until it is whole. Two jobs may race to make a shared disk: the first link wins. */
static int format(const char *path, off_t size, struct geometry geometry, struct error *err)
{
    char *folder = dirname(PATH("%s", path));
    if (file_make_folder(folder, 0700, err))
        return -1;
    /* mke2fs syncs four times, so it works in memory, and its few blocks are copied and synced once. */
    AUTO_CLOSE int draft = memfd_create("disk", MFD_CLOEXEC);
    AUTO_CLOSE int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (draft < 0 || fd < 0 || ftruncate(draft, size) || ftruncate(fd, size))
        return fail_errno(err, "make a disk");
    /* A sparse file reads as zeros, so nothing needs clearing. The journal and root's reserve are kept small,
     * since they take the host's room without being lent. */
    double megabytes = (double)size / MIB;
    if (process_call(err, "mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256", "-N",
                     PATH("%lld", (long long)geometry.inodes), "-m",
                     PATH("%f", MIN(1, 100 * ROOT_RESERVE_MB / megabytes)), "-J",
                     PATH("size=%d", geometry.journal_mb), "-O", "sparse_super2,^resize_inode", "-E",
                     "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0",
                     PATH("/proc/%d/fd/%d", getpid(), draft)))
        return -1;
    stamp_put(fd, 0);
    if (copy_data(draft, fd) || fsync(fd) ||
        (linkat(AT_FDCWD, PATH("/proc/self/fd/%d", fd), AT_FDCWD, path, AT_SYMLINK_FOLLOW) &&
         errno != EEXIST))
        return fail_errno(err, "make a disk");
    return file_sync(folder, err);
}

static int open_device(int number)
{
    const char *path = PATH("/dev/loop%d", number);
    unsigned major, minor;
    struct error err;
    /* A container's /dev does not get the nodes of devices made after it started. */
    AUTO_FREE char *numbers =
        access(path, F_OK) ? file_load(PATH("/sys/block/loop%d/dev", number), &err) : NULL;
    if (numbers) {
        char *colon;
        major = strtoul(numbers, &colon, 10);
        minor = strtoul(colon + 1, NULL, 10);
        mknod(path, S_IFBLK | 0600, makedev(major, minor));
    }
    return open(path, O_RDWR | O_CLOEXEC);
}

/* The device keeps the file's description, and with it the lock. Returns the open device. */
static int attach(int file, struct error *err)
{
    struct loop_config config = {
        .fd = file, .block_size = SECTOR_SIZE, .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    AUTO_CLOSE int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    for (int tries = 0; control >= 0 && tries < 1000; tries++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        AUTO_CLOSE int device = number < 0 ? -1 : open_device(number);
        if (device >= 0 && !ioctl(device, LOOP_CONFIGURE, &config))
            return TAKE_FD(device);
        if (errno != EBUSY && errno != ENXIO) /* another process took it first */
            break;
        usleep(POLL_MICROSECONDS);
    }
    return fail_errno(err, "attach a loop device");
}

/* The open device on which this file is mounted, or -1. While it is open it stays attached. /sys/block would
 * also list every idle device, and a host keeps as many of those as it has ever used at once. */
static int find_device(int file)
{
    struct stat status;
    glob_t mounted;
    int found = -1;
    if (fstat(file, &status) || glob(MOUNTED_DEVICES "*", GLOB_NOSORT, NULL, &mounted))
        return -1;
    for (size_t i = 0; i < mounted.gl_pathc && found < 0; i++) {
        struct loop_info64 info;
        AUTO_CLOSE int device =
            open_device((int)strtol(mounted.gl_pathv[i] + strlen(MOUNTED_DEVICES), NULL, 10));
        if (device >= 0 && !ioctl(device, LOOP_GET_STATUS64, &info) && info.lo_inode == status.st_ino &&
            info.lo_device == status.st_dev)
            found = TAKE_FD(device);
    }
    globfree(&mounted);
    return found;
}

/* It looks first, because a reservation that fails keeps what it got, and would leave the host full. */
static int reserve(int file, struct error *err)
{
    struct stat status;
    struct statvfs host;
    if (fstat(file, &status) || fstatvfs(file, &host))
        return fail_errno(err, "measure the disk");
    off_t missing = status.st_size - status.st_blocks * 512;
    if (missing > (off_t)(host.f_bavail * host.f_frsize))
        return fail(err, "disk_full",
                    "the worker has no room for the disk; free some, or ask for a smaller disk_mb");
    return fallocate(file, 0, 0, status.st_size) ? fail_errno(err, "reserve room for the disk") : 0;
}

/* `first` says whether it had to be attached. */
static int get_device(const char *path, bool shared, bool *first, struct error *err)
{
    AUTO_CLOSE int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return fail_errno(err, "open the disk");
    if (settings.reserve_disks && reserve(file, err))
        return -1;
    for (double deadline = loop_now() + ATTACH_SECONDS; loop_now() < deadline; usleep(POLL_MICROSECONDS)) {
        if ((*first = !flock(file, LOCK_EX | LOCK_NB)))
            return attach(file, err);
        int device = shared ? find_device(file) : -1;
        if (device >= 0)
            return device;
    }
    return fail(err, "conflict", "the disk is still mounted somewhere");
}

/* Writing a setting stalls the device for a moment, so one that is still right from its last use is left. */
static int set_queue(unsigned number, const char *name, const char *value, struct error *err)
{
    const char *path = PATH("/sys/block/loop%u/queue/%s", number, name);
    AUTO_FREE char *current = file_load(path, err);
    if (current && !strcmp(current, value))
        return 0;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || file_write_all(fd, value, strlen(value)) ? fail_errno(err, "set %s", path) : 0;
}

/* A loop device would hand the host's disk 160 MiB at once, and every neighbour's sync would wait behind
 * that. With 1 MiB under way, disks take turns. */
static int shorten_queue(unsigned number, struct error *err)
{
    return set_queue(number, "nr_requests", "4\n", err) || set_queue(number, "max_sectors_kb", "256\n", err)
               ? -1
               : 0;
}

int disk_make_for(const char *path, json_int_t size_mb, struct disk_load load, struct error *err)
{
    if (size_mb < 1 || size_mb > (json_int_t)(16 * MIB))
        return fail(err, "invalid_request", "a disk cannot be %lld MiB", size_mb);
    off_t size = (off_t)(size_mb * MIB);
    return access(path, F_OK) ? format(path, size, geometry_for(size, load), err) : 0;
}

int disk_make(const char *path, json_int_t size_mb, struct error *err)
{
    return disk_make_for(path, size_mb, (struct disk_load){0}, err);
}

static int lock(int fd, double seconds, struct error *err)
{
    for (double deadline = loop_now() + seconds; flock(fd, LOCK_EX | LOCK_NB); usleep(POLL_MICROSECONDS))
        if (loop_now() > deadline)
            return fail(err, "conflict", "the disk is still mounted");
    return 0;
}

static int run_on_file(const char *program, const char *flags, int fd, struct error *err)
{
    const char *file = PATH("/proc/%d/fd/%d", getpid(), fd);
    return process_run(&(struct process){.argv = ARGV(program, flags, file), .seconds = GROW_SECONDS}, err);
}

/* A crash in resize2fs can ruin a disk, so it works on a copy, which then takes the disk's place. */
static int grow(const char *path, off_t size, struct error *err)
{
    struct stat status;
    char *folder = dirname(PATH("%s", path));
    const char *draft = PATH("%s/.growing", folder);
    AUTO_CLOSE int old = open(path, O_RDONLY | O_CLOEXEC);
    if (old < 0 || fstat(old, &status) || status.st_size >= size)
        return 0;
    if (lock(old, ATTACH_SECONDS, err) || loan_check("", status.st_blocks * 512, err))
        return -1;
    AUTO_CLOSE int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, size) || copy_data(old, fd))
        return fail_errno(err, "copy the disk");
    stamp_put(fd, stamp_read(path));
    /* The first check fails if it has mended something, as after a crash of the host. */
    bool was_clean = !run_on_file("e2fsck", "-fp", fd, err);
    if ((!was_clean && run_on_file("e2fsck", "-fp", fd, err)) || run_on_file("resize2fs", "-f", fd, err))
        return -1;
    AUTO_CLOSE int turn = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fsync(fd) || turn < 0 || flock(turn, LOCK_EX) || (unlink(draft) && errno != ENOENT) ||
        linkat(AT_FDCWD, PATH("/proc/self/fd/%d", fd), AT_FDCWD, draft, AT_SYMLINK_FOLLOW) ||
        rename(draft, path) || fsync(turn))
        return fail_errno(err, "put the larger disk in place");
    return 0;
}

int disk_mount(const char *path, json_int_t size_mb, bool shared, const char *target, struct error *err)
{
    struct loop_info64 info;
    bool first = false;
    if (size_mb != DISK_AS_IT_IS && disk_make(path, size_mb, err))
        return -1;
    /* A disk that cannot grow is still mounted, so that its owner can delete files. */
    if (!shared && grow(path, (off_t)(size_mb * MIB), err))
        log_error("grow %s: %s; trying again at its next start", path, err->detail);
    AUTO_CLOSE int device = get_device(path, shared, &first, err);
    if (device < 0 || file_make_folder(target, 0700, err))
        return -1;
    if (ioctl(device, LOOP_GET_STATUS64, &info))
        return fail_errno(err, "find the disk's device");
    if (first && shorten_queue(info.lo_number, err))
        return -1;
    /* With discard, deleted files give their room back to the host. */
    if (mount(PATH("/dev/loop%u", info.lo_number), target, "ext4", MS_NOSUID | MS_NODEV | MS_NOATIME,
              settings.reserve_disks ? "noinit_itable,errors=remount-ro"
                                     : "noinit_itable,discard,errors=remount-ro"))
        return fail_errno(err, "mount the disk");
    return first && loan_apply(path, (int)info.lo_number, err) ? -1 : (int)info.lo_number;
}

bool disk_is_mounted(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB);
}

int disk_settle(const char *path, double seconds, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open the disk");
    if (lock(fd, seconds, err))
        return -1;
    return fsync(fd) ? fail_errno(err, "sync the disk") : 0;
}

int disk_erase(const char *path, double seconds, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open the disk");
    if (lock(fd, seconds, err))
        return -1;
    return unlink(path) ? fail_errno(err, "remove the disk") : file_sync(dirname(PATH("%s", path)), err);
}
