/* E2B's protocols, translated to native operations. See docs/e2b.md. */
#pragma once

#include "server/call/call.h"

/* Returns whether the request is an E2B client's. If so it is refused, or `next` runs once its key is known.
 */
bool e2b_receive(struct call *call, call_step *next);
/* Returns whether the request is for a port of a sandbox's own, and has then taken it. */
bool e2b_port_receive(struct http_request *http);
/* Ends the watchers that clients poll. */
void e2b_watchers_close(void);

/* sandboxes.c and listing.c */
call_step e2b_create, e2b_info, e2b_kill, e2b_connect, e2b_timeout, e2b_pause, e2b_template, e2b_health,
    e2b_list;
/* network.c, secrets.c, snapshots.c and forks.c */
call_step e2b_network, e2b_secret_create, e2b_secret_update, e2b_secret_get, e2b_secret_list,
    e2b_secret_delete, e2b_snapshot_create, e2b_snapshot_list, e2b_snapshot_delete, e2b_fork;
/* process.c, control.c and input_stream.c */
call_step e2b_start, e2b_attach, e2b_processes, e2b_input, e2b_close_stdin, e2b_resize, e2b_signal,
    e2b_stream_input;
/* filesystem.c and upload.c */
call_step e2b_stat, e2b_list_dir, e2b_make_dir, e2b_move, e2b_remove, e2b_download, e2b_upload;
/* interpreter.c */
call_step e2b_execute, e2b_context_create, e2b_context_list, e2b_context_restart, e2b_context_delete;
/* metrics.c */
call_step e2b_metrics, e2b_metrics_of_many;
/* watch.c and watcher.c */
call_step e2b_watch, e2b_watcher_create, e2b_watcher_poll, e2b_watcher_remove;
