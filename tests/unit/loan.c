/* What a disk has accepted is counted once against the host's room, also as it is written out or erased. */
/* Links: worker/disks/loan.c worker/disks/holdings.c worker/disks/gauge.c worker/base/job.c */
/* Links: worker/base/settings.c */
#include "worker/disks/loan.h"
#include "paddock/base/file.h"
#include "paddock/base/loop.h"
#include "tests/unit/tap.h"
#include "worker/base/settings.h"
#include "worker/disks/holdings.h"
#include "worker/disks/host_room.h"
#include "worker/disks/losses.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOST ((off_t)(64 * MIB))
#define ACCEPTED ((off_t)(32 * MIB))

static int disk;

/* A host that has this one disk. */
off_t host_room(void)
{
    struct stat status;
    return fstat(disk, &status) ? 0 : HOST - status.st_blocks * 512;
}

bool host_room_is_ample(off_t room)
{
    return true;
}

bool host_room_is_short(off_t room)
{
    return false;
}

void host_room_keep_spare(off_t room)
{
}

void host_room_close(void)
{
}

void losses_report(const char *disk_id)
{
}

int main(void)
{
    char folder[] = "/tmp/paddock-loan-XXXXXX";
    struct borrower greedy = {0}, saver = {0}, stopper = {0}, eraser = {0};
    struct borrower late = {0}, late_stopper = {0}, jobs[4] = {0};
    struct error err;
    if (!(settings.state_dir = mkdtemp(folder)) ||
        (disk = open(PATH("%s/disk", folder), O_CREAT | O_RDWR | O_CLOEXEC, 0600)) < 0)
        return 1;
    loop_open();
    loan_open();
    loan_join(&greedy, PATH("%s/disk", folder), "greedy");
    loan_prepare(&greedy, ACCEPTED);
    is_int(loan_free_room(), HOST - ACCEPTED, "what a disk has accepted is not free");

    ok(!posix_fallocate(disk, 0, ACCEPTED - (off_t)MIB), "the disk writes most of it out");
    is_int(loan_free_room(), HOST - ACCEPTED,
           "that takes no more room, even before the disk is next measured");
    ok(!loan_check("honest", (off_t)MIB, &err), "so another tenant may write");

    /* Joining measures the disk again. */
    ok(!posix_fallocate(disk, 0, ACCEPTED) && !ftruncate(disk, ACCEPTED), "it writes out the rest");
    loan_join(&saver, PATH("%s/disk", folder), "greedy");
    ok(!ftruncate(disk, ACCEPTED / 4), "it is trimmed");
    loan_join(&stopper, PATH("%s/disk", folder), "greedy");
    is_int(loan_free_room(), HOST - ACCEPTED / 4, "what was trimmed is free");

    ok(!unlink(PATH("%s/disk", folder)), "it is erased, and the host has yet to free its blocks");
    loan_join(&eraser, PATH("%s/disk", folder), "greedy");
    is_int(loan_free_room(), HOST - ACCEPTED / 4, "those blocks are not a debt as well");
    is_int(holdings_of("greedy"), ACCEPTED / 4, "and its tenant cannot take as much again meanwhile");

    loan_join(&late, PATH("%s/late", folder), "late");
    loan_prepare(&late, 8 * (off_t)MIB);
    ok(!file_save(PATH("%s/late", folder), "x", 0600, &err), "another disk is made");
    loan_join(&late_stopper, PATH("%s/late", folder), "late");
    ok(!unlink(PATH("%s/late", folder)), "and erased, before what it wrote since was measured");
    is_int(loan_free_room(), HOST - ACCEPTED / 4, "it owes nothing more");

    for (size_t i = 0; i < COUNT(jobs); i++) {
        loan_join(&jobs[i], PATH("%s/job%zu", folder, i), "honest");
        loan_prepare_for_more(&jobs[i], 0);
    }
    ok(!loan_check("honest", 8 * (off_t)MIB, &err), "a few jobs leave their tenant room to write");

    loan_close();
    loop_close();
    return rmdir(folder) || tap_done();
}
