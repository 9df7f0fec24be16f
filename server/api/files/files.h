/* The handlers of the file, archive and port routes. Those that answer with JSON or events, and the uploads,
 * also work as sub-calls. */
#pragma once

#include "server/call/call.h"

call_step files_stat, files_mkdir, files_move, files_delete, files_list, files_glob, files_grep, files_read;
call_step files_watch;
call_step files_download, files_archive_download;
call_step files_upload, files_archive_upload, files_edit;
call_step files_port_open;

/* For a watch that is a sub-call and is ready: asks for the event `mark`, which follows all changes made so
 * far. */
void files_watch_mark(struct call *call);
