/* Holds what a job has yet to upload, so that its sandbox need not stay frozen for the store. Up to a pack is
 * kept in memory. More goes into STATE_DIR/spool/JOB, and counts as its tenant's room on the host. */
#pragma once

#include "worker/uplink/tree_job.h"

/* An empty file with room for this many bytes, or -1 if the host cannot spare it. */
int spool_open(const struct tree_job *job, uint64_t bytes);
/* Says that all the bytes are in the file. */
void spool_filled(const struct tree_job *job, uint64_t bytes);
/* Removes the job's file, if it has one. */
void spool_remove(const char *job_id);
/* Removes what the last worker left. Blocks. */
MUST_CHECK int spool_clear(struct error *err);
