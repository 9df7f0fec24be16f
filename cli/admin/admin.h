/* The commands that work on the host or straight on the database. Each is a cli_command's `run`. */
#pragma once

#include "paddock/base/error.h"

int cli_dev(int argc, char **argv, struct error *err);
int cli_doctor(int argc, char **argv, struct error *err);
int cli_init(int argc, char **argv, struct error *err);
int cli_migrate(int argc, char **argv, struct error *err);
int cli_rotate(int argc, char **argv, struct error *err);
int cli_backup(int argc, char **argv, struct error *err);
int cli_dump_roles(int argc, char **argv, struct error *err);
int cli_dashboard_user(int argc, char **argv, struct error *err);
