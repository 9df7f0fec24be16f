/* `paddock doctor`: what this host lacks for running sandboxes, and how to mend it. */
#include "cli/admin/admin.h"
#include "cli/admin/cluster.h"
#include "cli/admin/migrate.h"
#include "paddock/memory.h"
#include "paddock/options.h"

#include <string.h>
#include <unistd.h>

/* Earlier releases have published escapes that a hostile image can use. */
static const struct {
    const char *name, *oldest_safe;
} runtimes[] = {{"runc", "1.2.8"}, {"crun", "1.20"}};

static const struct {
    const char *program, *package;
} tools[] = {{"skopeo", "skopeo"}, {"umoci", "umoci"}, {"mkfs.ext4", "e2fsprogs"}};

/* Prints one finding, and passes `result` on. */
static int report(int result, const char *bad, const char *subject, const struct error *err)
{
    printf("%-8s %s%s%s\n", result ? bad : "ok", subject, result ? ": " : "", result ? err->detail : "");
    return result;
}

static int find_program(const char *program, const char *package, struct error *err)
{
    return process_exists(program) ? 0 : fail(err, "not_found", "install the package %s", package);
}

static int check_runtime_age(const char *runtime, const char *name, struct error *err)
{
    AUTO_FREE char *output = NULL;
    if (process_run(&(struct process){.argv = ARGV(runtime, "--version"), .output = &output}, err))
        return -1;
    char *version = output + strcspn(output, "0123456789");
    version[strspn(version, "0123456789.")] = '\0';
    for (size_t i = 0; i < COUNT(runtimes); i++)
        if (!strcmp(name, runtimes[i].name) && strverscmp(version, runtimes[i].oldest_safe) < 0)
            return fail(err, "internal",
                        "%s %s lacks security fixes made in %s, unless your distribution added them: "
                        "upgrade it, or add only images that you trust",
                        name, version, runtimes[i].oldest_safe);
    return 0;
}

static int check_worker(const char *runtime, struct error *err)
{
    if (geteuid())
        return fail(err, "forbidden", "only root can try them: run sudo paddock doctor");
    AUTO_FREE char *worker = child_sibling("paddock-worker");
    return process_call(err, worker, "--check", "--runtime", runtime);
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

int cli_doctor(int argc, char **argv, struct error *err)
{
    const char *runtime = "runc", *url = NULL;
    const struct option_spec specs[] = {
        {"runtime", "PADDOCK_RUNTIME", "PROGRAM", "the OCI runtime to check", .text = &runtime},
        SQL_URL_OPTION(&url),
        {0},
    };
    int rest = options_parse("usage: paddock doctor [OPTIONS]\n\nSays what this host lacks, and how to mend "
                             "it. Exits with 1 if sandboxes cannot run.",
                             specs, argc, argv, err);
    if (rest)
        return rest < 0 ? -1 : fail(err, "invalid_request", "doctor takes no arguments; see --help");
    process_extend_path();

    const char *slash = strrchr(runtime, '/'), *name = slash ? slash + 1 : runtime;
    int result = report(find_program(runtime, name, err), "MISSING", runtime, err);
    if (!result)
        report(check_runtime_age(runtime, name, err), "warning", "the runtime's version", err);
    for (size_t i = 0; i < COUNT(tools); i++)
        result |=
            report(find_program(tools[i].program, tools[i].package, err), "MISSING", tools[i].program, err);
    check_for_development(url, err);
    if (url)
        result |= report(check_database(url, err), "FAILED", "the database", err);
    result |= report(check_worker(runtime, err), "FAILED", "the kernel's isolation and limits", err);
    return result ? 1 : 0;
}
