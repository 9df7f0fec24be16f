/* Runs a row of a table of verbs: reads its flags, makes its call and prints the answer. */
#include "cli/commands/resource.h"

#include "cli/terminal/output.h"
#include "paddock/base/file.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <string.h>

#define SCOPE_PATH "/v1/scopes/{scope}"

static bool starts(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static char *describe(const char *noun, const struct resource_verb *verb, const struct field_form *form)
{
    char arguments[128] = "";
    size_t used = 0;
    for (size_t i = 0; i < form->count && used < sizeof arguments; i++)
        if (!form->values[i].field->flag)
            used +=
                snprintf(arguments + used, sizeof arguments - used, " %s", form->values[i].field->argument);
    return xprintf("paddock %s%s%s%s%s [OPTIONS]", noun, *verb->name ? " " : "", verb->name,
                   starts(verb->path, SCOPE_PATH) ? " [SCOPE]" : "", arguments);
}

static int parse(const char *noun, const struct resource_verb *verb, struct resource_call *call, long *limit,
                 int argc, char **argv, struct error *err)
{
    struct field_form *form = &call->form;
    bool scoped = starts(verb->path, SCOPE_PATH);
    field_add(form, verb->fields);
    if (scoped)
        field_add_options(form, (struct option_spec[]){SESSION_SCOPE_OPTIONS(&call->session), {0}});
    if (verb->columns)
        field_add_options(form, (struct option_spec[]){{.name = "limit",
                                                        .argument = "N",
                                                        .help = "show at most this many; 0 means all",
                                                        .number = limit,
                                                        .max = INT_MAX},
                                                       {0}});
    field_add_options(form, (struct option_spec[]){SESSION_JSON_OPTION(&call->session), {0}});
    AUTO_FREE char *synopsis = describe(noun, verb, form);
    AUTO_FREE char *usage =
        xprintf("usage: %s\n\n%s.%s%s", synopsis, verb->summary,
                scoped ? "\nSCOPE is a scope's id, `shared`, or a thread's name." : "",
                scoped && !verb->discards ? " With none, it is the thread `default`." : "");
    int count = options_parse(usage, form->options, argc, argv, err);
    if (count < 0)
        return -1;
    bool names_scope = scoped && (size_t)count == form->argument_count + 1 && !call->session.thread &&
                       !call->session.scope_id;
    if (names_scope)
        session_name_scope(&call->session, options_trim(argv[0]));
    else if ((size_t)count != form->argument_count)
        return fail(err, "invalid_request", "usage: %s", synopsis);
    return field_fill(form, argv + names_scope, err);
}

/* The id of what has this name; else the word itself, if it looks like an id. To be freed. */
static char *find_id(struct client *client, const char *list, const char *word, struct error *err)
{
    json_auto_t *found = client_list(client, PATH("%s?name=%s", list, ESCAPED(word)), 1, err);
    if (json_array_size(found))
        return xstrdup(json_str(json_array_get(found, 0), "id"));
    if (found && strlen(word) == 36 && word[8] == '-')
        return xstrdup(word);
    if (found)
        fail(err, "not_found", "nothing is called \"%s\"; the verb `list` shows what there is", word);
    return NULL;
}

/* Takes `url`. */
static char *with_parameter(char *url, const char *name, const json_t *value)
{
    AUTO_FREE char *before = url;
    AUTO_FREE char *text = json_is_string(value) ? xstrdup(json_string_value(value)) : json_print(value);
    return xprintf("%s%c%s=%s", before, strchr(before, '?') ? '&' : '?', name, ESCAPED(text));
}

char *resource_with_query(const char *path, json_t *query)
{
    char *url = xstrdup(path);
    const char *name;
    json_t *value;
    json_object_foreach (query, name, value) {
        if (!json_is_array(value))
            url = with_parameter(url, name, value);
        for (size_t i = 0; i < json_array_size(value); i++)
            url = with_parameter(url, name, json_array_get(value, i));
    }
    return url;
}

static int make_path(const struct resource_verb *verb, struct resource_call *call, struct error *err)
{
    struct session *session = &call->session;
    const char *word = call->form.path_word, *pattern = verb->path;
    char scoped[PATH_MAX];
    if (starts(pattern, SCOPE_PATH)) {
        const char *scope = session->scope_id;
        if (!verb->for_approvers || !scope || !*scope || session->thread) {
            if (session_enter(session, verb->discards ? SESSION_NAMED : SESSION_FIND, NULL, err))
                return -1;
            scope = json_str(session->scope, "id");
        }
        pattern = file_path(scoped, "/v1/scopes/%s%s", ESCAPED(scope), pattern + strlen(SCOPE_PATH));
    }
    const char *hole = strstr(pattern, "/{}");
    AUTO_FREE char *before = xprintf("%.*s", hole ? (int)(hole - pattern) : PATH_MAX, pattern);
    AUTO_FREE char *id = verb->by_name ? find_id(&session->client, before, word, err) : NULL;
    if (verb->by_name && !id)
        return -1;
    AUTO_FREE char *path =
        hole ? xprintf("%s/%s%s", before, ESCAPED(id ? id : word), hole + 3) : xstrdup(before);
    call->path = resource_with_query(path, call->form.query);
    return 0;
}

void resource_print(const struct resource_call *call, json_t *record)
{
    if (call->session.json)
        output_json(record, false);
    else
        output_record(record);
}

static int list(const struct resource_verb *verb, struct resource_call *call, size_t limit, struct error *err)
{
    struct client *client = &call->session.client;
    /* Roles are few, and come in one piece. */
    bool paged = strcmp(verb->path, "/v1/roles") != 0;
    json_auto_t *whole = paged ? NULL : client_call(client, "GET", call->path, NULL, err);
    json_auto_t *items =
        paged ? client_list(client, call->path, limit ? limit + 1 : 0, err) : json_take(whole, "items");
    if (!items)
        return -1;
    bool more = limit && json_array_size(items) > limit;
    while (limit && json_array_size(items) > limit)
        json_array_remove(items, limit);
    json_auto_t *page = json_pack("{s:O,s:b}", "items", items, "truncated", more);
    if (call->session.json)
        output_json(page, false);
    else
        output_table(items, verb->columns);
    if (more && !call->session.json && !fflush(stdout))
        output_line(stderr, "paddock: there is more; --limit 0 shows all");
    return 0;
}

static int request(const struct resource_verb *verb, struct resource_call *call, struct error *err)
{
    if (!strcmp(verb->method, "PATCH") && !json_object_size(call->form.body))
        return fail(err, "invalid_request", "nothing to change; see --help");
    bool has_body = verb->method[0] == 'P' && (json_object_size(call->form.body) || verb->method[1] == 'U');
    json_auto_t *answer = client_call(&call->session.client, verb->method, call->path,
                                      has_body ? json_incref(call->form.body) : NULL, err);
    if (!answer)
        return -1;
    resource_print(call, answer);
    return 0;
}

static void call_clear(struct resource_call *call)
{
    session_close(&call->session);
    field_clear(&call->form);
    free(call->path);
}

int resource_run_verb(const char *noun, const struct resource_verb *verb, int argc, char **argv,
                      struct error *err)
{
    __attribute__((cleanup(call_clear))) struct resource_call call = {0};
    long limit = verb->limit;
    if (parse(noun, verb, &call, &limit, argc, argv, err) || session_open(&call.session, verb->key, err) ||
        make_path(verb, &call, err))
        return -1;
    int result;
    if (verb->run)
        result = verb->run(&call, err);
    else
        result = verb->columns ? list(verb, &call, limit, err) : request(verb, &call, err);
    return result < 0 ? field_blame(&call.form, err) : result;
}

static void print_verbs(FILE *stream, const char *noun, const struct resource_verb *verbs)
{
    fprintf(stream, "usage: paddock %s VERB [OPTIONS]\n\n", noun);
    for (; verbs->name; verbs++)
        fprintf(stream, "  %-10s %s\n", verbs->name, verbs->summary);
    fprintf(stream, "\n`paddock %s VERB --help` says more.\n", noun);
}

int resource_run(const struct resource_verb *verbs, int argc, char **argv, struct error *err)
{
    const char *noun = argv[0];
    bool named = argc > 1 && argv[1][0] != '-';
    if (argc > 1 && verbs[1].name && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
        print_verbs(stdout, noun, verbs);
        return 0;
    }
    for (const struct resource_verb *verb = verbs; verb->name; verb++)
        if (!strcasecmp(verb->name, named ? argv[1] : "list"))
            return resource_run_verb(noun, verb, argc - named, argv + named, err);
    print_verbs(stderr, noun, verbs);
    return named ? fail(err, "invalid_request", "`paddock %s` has no verb \"%s\"", noun, argv[1])
                 : fail(err, "invalid_request", "`paddock %s` needs a verb", noun);
}
