/* `paddock ls`, `cat` and `grep`. */
#include "cli/commands/browse.h"

#include "cli/commands/commands.h"
#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "paddock/base/options.h"

#include <string.h>
#include <unistd.h>

#define WHERE "Paths start at /workspace unless absolute. The thread is `default` unless you name one."

char *browse_path(const char *typed)
{
    if (typed[0] == '~' && (typed[1] == '/' || !typed[1]))
        return xstrdup(typed);
    while (typed[0] == '.' && (typed[1] == '/' || !typed[1]))
        typed += 1 + strspn(typed + 1, "/");
    return typed[0] == '/' ? xstrdup(typed) : xprintf("/workspace%s%s", *typed ? "/" : "", typed);
}

char *browse_url(const struct session *session, const char *route, const char *path)
{
    return xprintf("/v1/scopes/%s/%s?path=%s", json_str(session->scope, "id"), route, ESCAPED(path));
}

json_t *browse_call(struct session *session, const char *operation, const char *path, json_t *body,
                    struct error *err)
{
    json_t *text = json_string(path);
    body = body ? body : json_object();
    json_object_set_new(body, text ? "path" : "path_base64", text ? text : json_base64(path, strlen(path)));
    return client_call(&session->client, "POST",
                       PATH("/v1/scopes/%s/files/%s", json_str(session->scope, "id"), operation), body, err);
}

static int enter(struct session *session, struct error *err)
{
    return session_open(session, SESSION_TENANT, err) || session_enter(session, SESSION_FIND, NULL, err) ? -1
                                                                                                         : 0;
}

static void warn_incomplete(const json_t *found, const char *cure)
{
    fflush(stdout);
    if (json_flag(found, "truncated"))
        output_line(stderr, "paddock: there is more; %s", cure);
    if (json_int(found, "unreadable"))
        output_line(stderr, "paddock: %ld paths could not be read", (long)json_int(found, "unreadable"));
}

static void print_listing(const json_t *listing)
{
    size_t i;
    json_t *entry;
    json_array_foreach (json_get(listing, "items"), i, entry)
        json_object_set_new(entry, "mode", json_sprintf("%04o", (unsigned)json_int(entry, "mode")));
    output_table(json_get(listing, "items"), "kind mode size modified_at path");
    warn_incomplete(listing, "list a folder further down");
}

int browse_ls_main(int argc, char **argv, struct error *err)
{
    AUTO_SESSION struct session session = {0};
    long depth = 1;
    const struct option_spec options[] = {SESSION_SCOPE_OPTIONS(&session),
                                          {.name = "depth",
                                           .argument = "N",
                                           .help = "how many levels to list",
                                           .number = &depth,
                                           .min = 1,
                                           .max = 64},
                                          SESSION_JSON_OPTION(&session),
                                          {0}};
    int count = options_parse("usage: paddock ls [OPTIONS] [PATH]\n\nList a folder of a sandbox.\n" WHERE,
                              options, argc, argv, err);
    if (count > 1)
        return fail(err, "invalid_request", "usage: paddock ls [OPTIONS] [PATH]");
    if (count < 0 || enter(&session, err))
        return -1;
    AUTO_FREE char *path = browse_path(count ? argv[0] : "");
    json_auto_t *listing = browse_call(&session, "list", path, json_pack("{s:i}", "depth", (int)depth), err);
    if (!listing && !strcmp(err->code, "not_a_directory"))
        listing = json_pack("{s:[o],s:b}", "items", browse_call(&session, "stat", path, NULL, err),
                            "truncated", false);
    if (!listing)
        return -1;
    if (session.json)
        output_json(listing, false);
    else
        print_listing(listing);
    return 0;
}

static int write_out(void *arg, const void *data, size_t size, struct error *err)
{
    return file_write_all(STDOUT_FILENO, data, size) ? fail_errno(err, "write the output") : 0;
}

int browse_cat_main(int argc, char **argv, struct error *err)
{
    AUTO_SESSION struct session session = {0};
    const struct option_spec options[] = {SESSION_SCOPE_OPTIONS(&session), {0}};
    int count = options_parse(
        "usage: paddock cat [OPTIONS] PATH...\n\nPrint the exact bytes of a sandbox's files.\n" WHERE,
        options, argc, argv, err);
    if (!count)
        return fail(err, "invalid_request", "usage: paddock cat [OPTIONS] PATH...");
    if (count < 0 || enter(&session, err))
        return -1;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = browse_path(argv[i]);
        AUTO_FREE char *url = browse_url(&session, "files", path);
        if (client_transfer(&session.client,
                            &(struct client_transfer){.method = "GET", .path = url, .sink = write_out}, err))
            return -1;
    }
    return 0;
}

static void print_matches(const json_t *found)
{
    size_t i;
    const json_t *match;
    json_array_foreach (json_get(found, "items"), i, match)
        output_line(stdout, "%s:%ld:%s", json_str(match, "path"), (long)json_int(match, "line"),
                    json_str(match, "text"));
    warn_incomplete(found, "raise --limit, or narrow the search");
}

static int grep(int argc, char **argv, struct error *err)
{
    AUTO_SESSION struct session session = {0};
    const char *glob = NULL;
    bool literal = false, any_case = false;
    long limit = 1000;
    const struct option_spec options[] = {
        SESSION_SCOPE_OPTIONS(&session),
        {.name = "glob",
         .argument = "GLOB",
         .help = "search only the files that match, such as '*.py'",
         .text = &glob},
        {.name = "literal", .help = "the pattern is plain text", .flag = &literal},
        {.name = "ignore-case", .help = "match any letter case", .flag = &any_case},
        {.name = "limit",
         .argument = "N",
         .help = "show at most this many lines",
         .number = &limit,
         .min = 1,
         .max = 10000},
        SESSION_JSON_OPTION(&session),
        {0}};
    int count = options_parse("usage: paddock grep [OPTIONS] PATTERN [PATH]\n\nSearch a sandbox's text files "
                              "with a Perl-style pattern. "
                              "Exits with 1 if nothing matches, and 2 on failure.\n" WHERE,
                              options, argc, argv, err);
    if (!count || count > 2)
        return fail(err, "invalid_request", "usage: paddock grep [OPTIONS] PATTERN [PATH]");
    json_auto_t *body = json_pack("{s:b,s:b,s:i}", "literal", literal, "case_sensitive", !any_case,
                                  "max_results", (int)limit);
    if (count < 0 || json_object_set_new(body, "pattern", session_text(argv[0], err)) ||
        (glob && json_object_set_new(body, "glob", session_text(glob, err))) || enter(&session, err))
        return -1;
    AUTO_FREE char *path = browse_path(count > 1 ? argv[1] : "");
    json_auto_t *found = browse_call(&session, "grep", path, TAKE(body), err);
    if (!found)
        return -1;
    if (session.json)
        output_json(found, false);
    else
        print_matches(found);
    return !json_array_size(json_get(found, "items"));
}

int browse_grep_main(int argc, char **argv, struct error *err)
{
    int result = grep(argc, argv, err);
    if (result < 0)
        output_error(err);
    return result < 0 ? 2 : result;
}
