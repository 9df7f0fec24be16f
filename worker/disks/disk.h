/* Disks: sparse ext4 files on loop devices. A file is locked for as long as a device has it, so it is never
 * attached twice, and the lock's release says that it has been unmounted. These block: call them in a job. */
#pragma once

#include "paddock/base/file.h"
#include "worker/base/settings.h"

/* `kind` is "disks" or "memories". */
#define DISK_PATH(kind, id) PATH("%s/%s/%s.ext4", settings.state_dir, kind, id)

#define DISK_BLOCK 4096
#define DISK_AS_IT_IS 0 /* a size for disk_mount, which then neither makes nor grows the disk */

/* What some files take of a disk. */
struct disk_load {
    off_t inodes, bytes;
};

/* Makes a blank one, unless there is one. */
MUST_CHECK int disk_make(const char *path, json_int_t size_mb, struct error *err);
/* The same, for files that another disk of this size has held. */
MUST_CHECK int disk_make_for(const char *path, json_int_t size_mb, struct disk_load load, struct error *err);
/* Makes the disk if need be, and mounts it. A `shared` disk may be mounted elsewhere too; any other is first
 * grown to this size. Gives the number of its loop device, which detaches with the last mount, or -1. */
MUST_CHECK int disk_mount(const char *path, json_int_t size_mb, bool shared, const char *target,
                          struct error *err);
bool disk_is_mounted(const char *path);
/* Waits until the disk, if there is one, is unmounted and durable. */
MUST_CHECK int disk_settle(const char *path, double seconds, struct error *err);
/* Waits until it is unmounted, and removes it. */
MUST_CHECK int disk_erase(const char *path, double seconds, struct error *err);
