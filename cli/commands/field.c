/* Builds a request's body and query from flags. The server checks the values, and names any that is wrong. */
#include "cli/commands/field.h"

#include "cli/client/session.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <assert.h>
#include <string.h>

static void add_option(struct field_form *form, struct option_spec option)
{
    assert(form->option_count < FIELDS_MAX);
    form->options[form->option_count++] = option;
}

void field_add_options(struct field_form *form, const struct option_spec *options)
{
    for (; options->help; options++)
        add_option(form, *options);
}

static void add_field(struct field_form *form, const struct field *field)
{
    assert(form->count < FIELDS_MAX);
    __auto_type value = &form->values[form->count++];
    value->field = field;
    struct option_spec option = {.name = field->flag, .argument = field->argument, .help = field->help};
    if (field->kind == FIELD_FLAG || field->kind == FIELD_RESET)
        option.flag = &value->flag;
    else if (field->kind == FIELD_TEXT || field->kind == FIELD_OR_NULL || field->kind == FIELD_JSON)
        option.text = &value->text;
    else
        option.list = &value->list;
    if (field->flag)
        add_option(form, option);
    else
        form->argument_count++;
}

void field_add(struct field_form *form, const struct field *fields)
{
    for (const struct field *field = fields; field && (field->member || field->more); field++) {
        if (field->kind != FIELD_MORE)
            add_field(form, field);
        for (const struct field *more = field->more; more && more->member; more++)
            add_field(form, more);
    }
}

void field_clear(struct field_form *form)
{
    for (size_t i = 0; i < form->count; i++)
        json_decref(form->values[i].list);
    json_decref(form->body);
    json_decref(form->query);
}

static json_t *parse_json(const struct field *field, const char *text, struct error *err)
{
    static const char *const words[] = {"true", "false", "null"};
    for (size_t i = 0; i < COUNT(words); i++)
        if (!strcasecmp(text, words[i]))
            text = words[i];
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    if (!value)
        fail(err, "invalid_request", "--%s takes %s; \"%s\" is not a number or other JSON", field->flag,
             field->argument, text);
    return value;
}

static json_t *parse_list(const json_t *given, const char *separators)
{
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        AUTO_FREE char *words = xstrdup(json_string_value(json_array_get(given, i)));
        for (char *rest = words, *word; (word = strsep(&rest, separators));)
            if (*options_trim(word))
                json_array_append_new(list, json_string(options_trim(word)));
    }
    return list;
}

static json_t *parse_pair_value(const struct field *field, const char *name, const char *text,
                                struct error *err)
{
    if (field->kind == FIELD_UNSET)
        return json_null();
    if (field->kind == FIELD_SETTINGS)
        return parse_json(field, text ? text : "", err);
    if (text || (text = getenv(name)))
        return session_text(text, err);
    fail(err, "invalid_request", "the variable %s is not set here; write --%s %s=VALUE", name, field->flag,
         name);
    return NULL;
}

static json_t *parse_pairs(const struct field *field, const json_t *given, struct error *err)
{
    json_auto_t *pairs = json_object();
    for (size_t i = 0; i < json_array_size(given); i++) {
        AUTO_FREE char *pair = xstrdup(json_string_value(json_array_get(given, i)));
        char *text = pair;
        const char *name = options_trim(strsep(&text, "="));
        if (json_object_set_new(pairs, name, parse_pair_value(field, name, text, err)))
            return NULL;
    }
    return TAKE(pairs);
}

static json_t *parse_value(const struct field *field, const char *text, const json_t *list, struct error *err)
{
    switch (field->kind) {
    case FIELD_TEXT:
    case FIELD_OR_NULL:
        return *text ? session_text(text, err) : json_null();
    case FIELD_JSON:
        return parse_json(field, text, err);
    case FIELD_FLAG:
        return json_true();
    case FIELD_RESET:
        return json_null();
    case FIELD_LIST:
        return parse_list(list, ",");
    case FIELD_LINES:
        return parse_list(list, "\n");
    default:
        return parse_pairs(field, list, err);
    }
}

/* Merges, so that several flags can fill one object. */
static void place(json_t *object, const char *member, json_t *value)
{
    AUTO_FREE char *path = xstrdup(member);
    json_t *inner = json_incref(value);
    for (char *dot; (dot = strrchr(path, '.')); *dot = '\0')
        inner = json_pack("{s:o}", dot + 1, inner);
    json_auto_t *change = json_pack("{s:o}", path, inner);
    json_object_update_recursive(object, change);
}

int field_fill(struct field_form *form, char **arguments, struct error *err)
{
    form->body = json_object();
    form->query = json_object();
    for (size_t i = 0; i < form->count; i++) {
        const struct field *field = form->values[i].field;
        const char *text = field->flag ? form->values[i].text : options_trim(*arguments++);
        if (!text && !form->values[i].list && !form->values[i].flag)
            continue;
        if (text && !*text && field->kind != FIELD_OR_NULL)
            return fail(err, "invalid_request", "%s%s is empty; see --help", field->flag ? "--" : "",
                        field->flag ? field->flag : field->argument);
        if (field->member[0] == '/') {
            form->path_word = text;
            continue;
        }
        json_auto_t *value = parse_value(field, text ? text : "", form->values[i].list, err);
        if (!value)
            return -1;
        place(field->member[0] == '?' ? form->query : form->body, field->member + (field->member[0] == '?'),
              value);
    }
    return 0;
}

int field_blame(const struct field_form *form, struct error *err)
{
    for (size_t i = 0; i < form->count && !strcmp(err->code, "invalid_request"); i++) {
        const struct field *field = form->values[i].field;
        AUTO_FREE char *quoted = xprintf("\"%s\"", field->member + (field->member[0] == '?'));
        if (field->flag && strstr(err->detail, quoted))
            return fail(err, err->code, "--%s: %s", field->flag, err->detail);
    }
    return -1;
}
