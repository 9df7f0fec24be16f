/* `paddock`: finds the command that was asked for, and reports its failure. */
#include "cli/admin/admin.h"
#include "cli/commands/table.h"
#include "cli/terminal/output.h"
#include "paddock/base/options.h"
#include "paddock/base/version.h"
#include "paddock/net/plaintext.h"

#include <stdio.h>
#include <string.h>

static const struct cli_command admin_commands[] = {
    {"dev", "run a whole stack on this machine, for development", cli_dev},
    {"doctor", "say what this host lacks, and how to mend it", cli_doctor},
    {"init", "set up an installation's database and keys", cli_init},
    {"migrate", "bring the database's schema up to date", cli_migrate},
    {"rotate", "replace the operator's key, the servers' password or the sealing key", cli_rotate},
    {"backup", "keep the store whole while it is copied, and finish a restore", cli_backup},
    {"dump-roles", "print the database's roles, for a backup", cli_dump_roles},
    {"dashboard-user", "create, list, rekey and drop read-only database logins", cli_dashboard_user},
    {0},
};

static const struct cli_command *find(const struct cli_command *table, const char *name)
{
    for (; table->name; table++)
        if (!strcasecmp(table->name, name))
            return table;
    return NULL;
}

static void print_table(FILE *out, const char *title, const struct cli_command *table)
{
    fprintf(out, "\n%s\n", title);
    for (; table->name; table++)
        fprintf(out, "  %-16s%s\n", table->name, table->summary);
}

static void print_usage(FILE *out)
{
    fprintf(out, "usage: paddock COMMAND [OPTIONS]\n       paddock --version\n");
    print_table(out, "Through the API:", cli_api_commands);
    print_table(out, "On the host or the database:", admin_commands);
    fprintf(out, "\n`paddock COMMAND --help` says more.\n");
}

/* These settings hold for every command. */
static int read_environment(struct error *err)
{
    static const struct option_spec specs[] = {
        {.variable = "PADDOCK_ALLOW_PLAINTEXT", .help = "waive TLS off loopback", .flag = &plaintext_allowed},
        {0},
    };
    return options_parse("", specs, 1, (char *[]){"paddock", NULL}, err);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return 2;
    }
    if (!strcmp(argv[1], "--version")) {
        puts("paddock " VERSION_TEXT);
        return 0;
    }
    if (argc > 2 && !strcmp(argv[1], "help")) {
        memmove(argv + 1, argv + 2, (size_t)(argc - 2) * sizeof *argv);
        argv[argc - 1] = "--help";
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return 0;
    }
    const struct cli_command *command = find(cli_api_commands, argv[1]);
    command = command ? command : find(admin_commands, argv[1]);

    struct error err = {0};
    if (read_environment(&err)) {
        output_error(&err);
        return 1;
    }
    int code = command ? command->run(argc - 1, argv + 1, &err)
                       : fail(&err, "invalid_request", "%s is not a command; see paddock --help", argv[1]);
    if (code < 0)
        output_error(&err);
    return code < 0 ? 1 : code;
}
