#include "worker/trees/spool.h"

#include "paddock/base/file.h"
#include "paddock/base/process.h"
#include "worker/base/settings.h"
#include "worker/disks/holdings.h"
#include "worker/disks/loan.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define FOLDER PATH("%s/spool", settings.state_dir)
#define SPOOL_PATH(job_id) PATH("%s/spool/%s", settings.state_dir, job_id)

int spool_open(const struct tree_job *job, uint64_t bytes)
{
    const char *path = SPOOL_PATH(job->id);
    struct error ignored;
    if (bytes <= MANIFEST_PACK_MAX)
        return memfd_create("spool", MFD_CLOEXEC);
    /* As much again must be left, or the tenant's sandboxes could not write until the upload was over. */
    if (loan_check(job->tenant_id, 2 * (off_t)bytes, &ignored) || file_make_folder(FOLDER, 0700, &ignored))
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0 && !loan_claim(path, job->tenant_id, (off_t)bytes, &ignored))
        return TAKE_FD(fd);
    unlink(path);
    return -1;
}

void spool_filled(const struct tree_job *job, uint64_t bytes)
{
    struct error ignored;
    if (bytes > MANIFEST_PACK_MAX)
        (void)!holdings_label(SPOOL_PATH(job->id), job->tenant_id, (off_t)bytes, true, &ignored);
}

void spool_remove(const char *job_id)
{
    unlink(SPOOL_PATH(job_id));
}

int spool_clear(struct error *err)
{
    return access(FOLDER, F_OK) ? 0 : process_remove_tree(FOLDER, err);
}
