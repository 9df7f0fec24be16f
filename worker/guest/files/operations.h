/* The operations. Each gets its request and that request's checked path, and returns its result or NULL. */
#pragma once

#include "paddock/base/error.h"

typedef json_t *files_operation(const json_t *request, const char *path, struct error *err);

files_operation transfer_download, transfer_upload;
files_operation names_stat, names_mkdir, names_move, names_delete;
files_operation search_list, search_glob, search_grep;
files_operation lines_read, edit_file;
files_operation tar_get, tar_put;
files_operation watch_folder;
