/* `paddock doctor`: what this host lacks, and how to mend it. The worker itself knows what sandboxes need. */
#include "cli/admin/admin.h"
#include "cli/admin/cluster.h"
#include "cli/admin/migrate.h"
#include "cli/terminal/output.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: paddock doctor [OPTIONS]\n\n"
    "Says what this host lacks, and how to mend it. As root it starts a trial sandbox. It exits\n"
    "with 1 if something needed is missing.";

/* Prints one finding, as the worker does, and passes `result` on. */
static int report(int result, const char *bad, const char *subject, const struct error *err)
{
    output_line(stdout, "%-8s %s%s%s", result ? bad : "ok", subject, result ? ": " : "",
                result ? err->detail : "");
    return result;
}

static int find_program(const char *program, const char *package, struct error *err)
{
    return process_exists(program) ? 0 : fail(err, "not_found", "install the package %s", package);
}

static int check_database(const char *url, struct error *err)
{
    AUTO_SQL PGconn *db = sql_connect(url, err);
    return db ? migrate_check(db, err) : -1;
}

/* These are only warnings: an installation needs neither. */
static void check_for_development(bool has_database, struct error *err)
{
    report(find_program("busybox", "busybox-static", err), "warning", "busybox, for paddock dev", err);
    if (has_database)
        return;
    AUTO_FREE char *programs = cluster_find_programs(err);
    report(!programs, "warning", "PostgreSQL, for paddock dev", err);
}

static int check_worker(const char *runtime, struct error *err)
{
    AUTO_FREE char *worker = child_sibling("paddock-worker");
    pid_t pid;
    int status = -1;
    fflush(stdout);
    unsetenv("PADDOCK_DATABASE_URL");
    if (posix_spawn(&pid, worker, NULL, NULL, (char *const *)ARGV(worker, "--check", "--runtime", runtime),
                    environ))
        return report(fail(err, "not_found", "install it as %s", worker), "missing", "paddock-worker", err);
    return waitpid(pid, &status, 0) < 0 || status ? -1 : 0;
}

int cli_doctor(int argc, char **argv, struct error *err)
{
    const char *runtime = "runc", *url = NULL;
    const struct option_spec specs[] = {
        {"runtime", "PADDOCK_RUNTIME", "PROGRAM", "the OCI runtime to check", .text = &runtime},
        {.variable = "PADDOCK_DATABASE_URL",
         .text = &url,
         .help = "also check this database, as its administrator"},
        {0},
    };
    int rest = options_parse(usage, specs, argc, argv, err);
    if (rest)
        return rest < 0 ? -1 : fail(err, "invalid_request", "doctor takes no arguments; see --help");
    process_extend_path();

    int result = report(find_program("skopeo", "skopeo", err), "missing", "skopeo", err);
    result |= report(find_program("umoci", "umoci", err), "missing", "umoci", err);
    check_for_development(url, err);
    if (url)
        result |= report(check_database(url, err), "missing", "database", err);
    result |= check_worker(runtime, err);
    return result ? 1 : 0;
}
