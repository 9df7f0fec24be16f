/* Tells the servers that a disk has lost writes. Until the database has the news, an empty file in
 * STATE_DIR/losses stands for it, so that it outlives the worker. Such a file needs no room on a full host.
 */
#pragma once

/* Blocks. After report_open: it sends what the last worker could not. */
void losses_open(void);
/* `disk_id` is that of a scope, or of memories. */
void losses_report(const char *disk_id);
