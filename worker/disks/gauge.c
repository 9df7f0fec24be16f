#include "worker/disks/gauge.h"

#include "paddock/base/file.h"
#include "paddock/base/memory.h"
#include "worker/base/job.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <stdint.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/fs.h> /* after sys/mount.h, which defines some of the same names */

#define BLOCK 4096
#define INODE 256
#define ROOT_BLOCKS_AT 1032 /* s_r_blocks_count_lo, in the superblock */
/* ext4's own reserve, for the metadata that writing out a file may need: 2%, up to this many blocks. */
#define KERNEL_RESERVE_MAX 4096

struct gauge {
    TAILQ_ENTRY(gauge) link;
    int top; /* the disk's top folder */
    int device;
    off_t root_blocks, reserved;
    struct statfs last;
    struct job *job;
};

static TAILQ_HEAD(, gauge) gauges = TAILQ_HEAD_INITIALIZER(gauges);
static struct job_queue closings = {.width = 8}, chores = {.width = 8};

/* A second mount of a device shares the first one's file system. This one is in no namespace. */
static int open_top(int device)
{
    AUTO_CLOSE int context = fsopen("ext4", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", PATH("/dev/loop%d", device), 0) ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -1;
    AUTO_CLOSE int tree = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOATIME);
    return tree < 0 ? -1 : openat(tree, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

struct gauge *gauge_open(const char *path, int device, struct error *err)
{
    struct stat status;
    struct loop_info64 info;
    uint32_t root_blocks;
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int loop_device = open(PATH("/dev/loop%d", device), O_RDONLY | O_CLOEXEC);
    if (file < 0 || loop_device < 0 || fstat(file, &status) || ioctl(loop_device, LOOP_GET_STATUS64, &info) ||
        pread(file, &root_blocks, sizeof root_blocks, ROOT_BLOCKS_AT) != sizeof root_blocks) {
        fail_errno(err, "find the disk's device");
        return NULL;
    }
    if (info.lo_inode != status.st_ino || info.lo_device != status.st_dev) {
        fail(err, "internal", "the disk is not mounted");
        return NULL;
    }
    AUTO_CLOSE int top = open_top(device);
    if (top < 0) {
        fail_errno(err, "open the mounted disk");
        return NULL;
    }
    struct gauge *gauge = xcalloc(sizeof *gauge);
    *gauge = (struct gauge){
        .top = TAKE_FD(top), .device = device, .root_blocks = le32toh(root_blocks), .reserved = -1};
    TAILQ_INSERT_TAIL(&gauges, gauge, link);
    return gauge;
}

/* In a job, which starts with none of the worker's descriptors. */
static int reopen_top(const struct gauge *gauge)
{
    return open(PATH("/proc/%d/fd/%d", getppid(), gauge->top), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

void gauge_close_now(struct gauge *gauge)
{
    TAILQ_REMOVE(&gauges, gauge, link);
    if (gauge->top >= 0)
        close(gauge->top);
    free(gauge);
}

void gauge_close_all(void)
{
    TAILQ_FOREACH_SAFE (gauge, &gauges, link) {
        job_cancel(gauge->job);
        gauge_close_now(gauge);
    }
}

/* Whoever lets go of a mount last waits for all its data to be written. So the job takes hold, asks the
 * worker to let go, and waits until it has, which the worker's lock shows. */
static int hold_last(void *arg, json_t *result, struct error *err)
{
    int top = reopen_top(arg);
    job_progress(json_object());
    return top < 0 || flock(top, LOCK_EX) ? fail_errno(err, "take over a mount") : 0;
}

static void let_go(void *arg, const json_t *progress)
{
    struct gauge *gauge = arg;
    close(TAKE_FD(gauge->top));
}

static void on_closed(void *arg, const json_t *result, const struct error *err)
{
    gauge_close_now(arg);
}

void gauge_close(struct gauge *gauge, const char *tenant_id)
{
    job_cancel(gauge->job);
    flock(gauge->top, LOCK_SH | LOCK_NB);
    gauge->job = job_start(&(struct job_spec){.queue = &closings,
                                              .tenant_id = tenant_id,
                                              .run = hold_last,
                                              .on_progress = let_go,
                                              .on_done = on_closed,
                                              .arg = gauge});
}

static int open_setting(const struct gauge *gauge, const char *name, int flags)
{
    return open(PATH("/sys/fs/ext4/loop%d/%s", gauge->device, name), flags | O_CLOEXEC);
}

bool gauge_changed(const struct gauge *gauge)
{
    struct statfs now;
    return !fstatfs(gauge->top, &now) &&
           (now.f_bfree != gauge->last.f_bfree || now.f_ffree != gauge->last.f_ffree);
}

struct reading gauge_read(struct gauge *gauge)
{
    char delayed[32] = "";
    const struct statfs *last = &gauge->last;
    AUTO_CLOSE int fd = open_setting(gauge, "delayed_allocation_blocks", O_RDONLY);
    (void)!read(fd, delayed, sizeof delayed - 1);
    fstatfs(gauge->top, &gauge->last);
    return (struct reading){
        .used = (off_t)((last->f_blocks - last->f_bfree) * BLOCK + (last->f_files - last->f_ffree) * INODE),
        .delayed = strtoll(delayed, NULL, 10) * BLOCK,
        .free = (off_t)last->f_bfree * BLOCK};
}

int gauge_limit(struct gauge *gauge, off_t room, struct error *err)
{
    char text[32];
    off_t least = MIN((off_t)gauge->last.f_blocks / 50, KERNEL_RESERVE_MAX);
    off_t reserved = MAX(least, (off_t)gauge->last.f_bfree - (room ? room / BLOCK + gauge->root_blocks : 0));
    /* While ext4 places delayed blocks it counts them twice. A limit that rested on such a reading would
     * leave them on offer, so one that is to give no room never becomes looser. */
    if (reserved == gauge->reserved || (!room && reserved < gauge->reserved))
        return 0;
    snprintf(text, sizeof text, "%lld", (long long)reserved);
    AUTO_CLOSE int fd = open_setting(gauge, "reserved_clusters", O_WRONLY);
    if (fd < 0 || file_write_all(fd, text, strlen(text)))
        return fail_errno(err, "limit a disk's room, in /sys/fs/ext4");
    gauge->reserved = reserved;
    return 0;
}

off_t gauge_root_extra(const struct gauge *gauge)
{
    return gauge->root_blocks * BLOCK;
}

static void on_chore_done(void *arg, const json_t *result, const struct error *err)
{
    ((struct gauge *)arg)->job = NULL;
}

static void start_chore(struct gauge *gauge, const char *tenant_id,
                        int (*run)(void *arg, json_t *result, struct error *err))
{
    if (!gauge->job)
        gauge->job = job_start(&(struct job_spec){
            .queue = &chores, .tenant_id = tenant_id, .run = run, .on_done = on_chore_done, .arg = gauge});
}

/* Deleted blocks are free only once the journal has committed, which syncing a changed folder brings about.
 */
static int trim(void *arg, json_t *result, struct error *err)
{
    AUTO_CLOSE int top = reopen_top(arg);
    return top < 0 || futimens(top, NULL) || fsync(top) ||
                   ioctl(top, FITRIM, &(struct fstrim_range){.len = UINT64_MAX})
               ? fail_errno(err, "trim a disk")
               : 0;
}

static int flush(void *arg, json_t *result, struct error *err)
{
    AUTO_CLOSE int top = reopen_top(arg);
    return top < 0 || syncfs(top) ? fail_errno(err, "sync a disk") : 0;
}

void gauge_trim(struct gauge *gauge, const char *tenant_id)
{
    start_chore(gauge, tenant_id, trim);
}

void gauge_flush(struct gauge *gauge, const char *tenant_id)
{
    start_chore(gauge, tenant_id, flush);
}
