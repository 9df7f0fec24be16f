/* `paddock dashboard-user`: read-only logins that see the `reporting` views. */
#include "cli/admin/admin.h"
#include "cli/admin/env_file.h"
#include "cli/admin/login.h"
#include "cli/admin/migrate.h"
#include "cli/terminal/output.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"
#include "paddock/base/secret.h"

#include <ctype.h>
#include <string.h>

static const char usage[] =
    "usage: paddock dashboard-user create [--tenant NAME] [LOGIN]\n"
    "       paddock dashboard-user list\n"
    "       paddock dashboard-user rekey LOGIN\n"
    "       paddock dashboard-user drop LOGIN\n\n"
    "Manages read-only database logins that see the views in the schema `reporting`. `create` prints\n"
    "the login's URL, once, and `rekey` one with a new password. Without PADDOCK_DATABASE_URL it works\n"
    "on the default development stack.";

struct request {
    const char *url, *login, *tenant;
    bool json;
};

static int print_json(const json_t *value)
{
    AUTO_FREE char *text = json_print(value);
    puts(text);
    return 0;
}

static int print_login(PGconn *db, const struct request *request, const char *login, const char *tenant,
                       const char *password)
{
    AUTO_FREE char *url = login_url(db, request->url, LOGIN_DASHBOARD, login, password);
    json_auto_t *record = json_pack("{s:s,s:s?,s:s}", "login", login, "tenant", tenant, "url", url);
    if (request->json)
        return print_json(record);
    puts(url);
    return 0;
}

static int create(PGconn *db, const struct request *request, struct error *err)
{
    char password[SECRET_HEX_SIZE], suffix[SECRET_HEX_SIZE];
    secret_random_hex(password);
    secret_random_hex(suffix);
    AUTO_FREE char *login = request->login ? xstrdup(request->login) : xprintf("dashboard_%.8s", suffix);
    if (sql_run(db, "begin", NULL, err) || login_create(db, login, password, err) ||
        sql_run(db, "select paddock.allow_dashboard($1, nullif(lower($2), ''))",
                ARGV(login, request->tenant ? request->tenant : ""), err) ||
        sql_run(db, "commit", NULL, err))
        return -1;
    return print_login(db, request, login, request->tenant, password);
}

static int list(PGconn *db, const struct request *request, struct error *err)
{
    AUTO_ROWS PGresult *rows = sql_query(db,
                                         "select d.login, t.name from paddock.dashboard_logins d left join "
                                         "paddock.tenants t on t.id = d.tenant_id order by 1",
                                         NULL, err);
    if (!rows)
        return -1;
    json_auto_t *answer = json_pack("{s:[]}", "items");
    if (!request->json)
        printf("%-32s %s\n", "LOGIN", "TENANT");
    for (int row = 0; row < PQntuples(rows); row++) {
        const char *login = PQgetvalue(rows, row, 0);
        const char *tenant = PQgetisnull(rows, row, 1) ? NULL : PQgetvalue(rows, row, 1);
        json_array_append_new(json_get(answer, "items"),
                              json_pack("{s:s,s:s?}", "login", login, "tenant", tenant));
        if (!request->json)
            printf("%-32s %s\n", login, tenant ? tenant : "(all)");
    }
    return request->json ? print_json(answer) : 0;
}

/* The login's one row, with the name of its tenant. */
static PGresult *find(PGconn *db, const char *login, struct error *err)
{
    AUTO_ROWS PGresult *rows = sql_query(db,
                                         "select t.name from paddock.dashboard_logins d left join "
                                         "paddock.tenants t on t.id = d.tenant_id where d.login = $1",
                                         ARGV(login), err);
    if (!rows || PQntuples(rows))
        return TAKE(rows);
    fail(err, "not_found", "%s is not a dashboard's login; see paddock dashboard-user list", login);
    return NULL;
}

static int rekey(PGconn *db, const struct request *request, struct error *err)
{
    char password[SECRET_HEX_SIZE];
    secret_random_hex(password);
    AUTO_ROWS PGresult *row = find(db, request->login, err);
    if (!row || login_set_password(db, request->login, password, err))
        return -1;
    return print_login(db, request, request->login, PQgetisnull(row, 0, 0) ? NULL : PQgetvalue(row, 0, 0),
                       password);
}

/* A copy of this database in the same cluster has the same logins. */
static const char other_databases[] = "select distinct datname from pg_shdepend join pg_database d on d.oid "
                                      "= dbid join pg_roles r on r.oid = refobjid "
                                      "where rolname = $1 and datname <> current_database()";

static int drop(PGconn *db, const struct request *request, struct error *err)
{
    const char *login = request->login;
    AUTO_ROWS PGresult *row = find(db, login, err);
    AUTO_ROWS PGresult *others = row ? sql_query(db, other_databases, ARGV(login), err) : NULL;
    if (!others || sql_run(db, "begin", NULL, err) ||
        sql_run(db, "select paddock.forget_dashboard($1)", ARGV(login), err) ||
        (!PQntuples(others) && login_drop(db, login, err)) || sql_run(db, "commit", NULL, err))
        return -1;
    for (int i = 0; i < PQntuples(others); i++)
        output_line(stderr, "%s sees nothing here, but keeps its rights in the database %s.", login,
                    PQgetvalue(others, i, 0));
    return 0;
}

static const struct action {
    const char *name;
    int fewest, most; /* arguments, counting the action's name */
    int (*run)(PGconn *db, const struct request *request, struct error *err);
} actions[] = {{"create", 1, 2, create}, {"list", 1, 1, list}, {"rekey", 2, 2, rekey}, {"drop", 2, 2, drop}};

static const struct action *find_action(int count, char **words)
{
    for (size_t i = 0; i < COUNT(actions); i++)
        if (count >= actions[i].fewest && count <= actions[i].most && !strcasecmp(words[0], actions[i].name))
            return &actions[i];
    return NULL;
}

static bool is_printable(const char *text)
{
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    return !*text;
}

int cli_dashboard_user(int argc, char **argv, struct error *err)
{
    struct request request = {0};
    const struct option_spec specs[] = {
        SQL_URL_OPTION(&request.url),
        {"tenant", NULL, "NAME", "the one tenant that the login sees; without this it sees all",
         .text = &request.tenant},
        {"json", NULL, NULL, "print JSON", .flag = &request.json},
        {0},
    };
    int count = options_parse(usage, specs, argc, argv, err);
    if (count < 0)
        return -1;
    const struct action *action = find_action(count, argv);
    if (!action)
        return fail(err, "invalid_request",
                    "say create [LOGIN], list, rekey LOGIN or drop LOGIN; see --help");
    /* As from --tenant "$UNSET": it must not come to mean every tenant. */
    if (request.tenant && !*request.tenant)
        return fail(err, "invalid_request", "--tenant is empty: name a tenant, or leave it out for all");
    request.login = count > 1 ? options_trim(argv[1]) : NULL;
    if (request.login && !is_printable(request.login))
        return fail(err, "invalid_request", "a login's name cannot hold control characters");

    json_auto_t *stack = request.url ? NULL : env_file_load(DEV_DEFAULT_DIR "/env", err);
    if (stack)
        request.url = json_text(stack, "PADDOCK_DATABASE_URL");
    AUTO_SQL PGconn *db = sql_connect(request.url, err);
    return !db || migrate_check(db, err) ? -1 : action->run(db, &request, err);
}
