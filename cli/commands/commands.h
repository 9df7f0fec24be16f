/* The commands that have no verbs. Each is a `run` of struct cli_command. */
#pragma once

#include "paddock/base/error.h"

int run_main(int argc, char **argv, struct error *err);
int run_shell_main(int argc, char **argv, struct error *err);
int run_code_main(int argc, char **argv, struct error *err);
int copy_main(int argc, char **argv, struct error *err);
int browse_ls_main(int argc, char **argv, struct error *err);
int browse_cat_main(int argc, char **argv, struct error *err);
int browse_grep_main(int argc, char **argv, struct error *err);
int forward_main(int argc, char **argv, struct error *err);
int cutover_main(int argc, char **argv, struct error *err);
