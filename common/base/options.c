#include "paddock/base/options.h"

#include "paddock/base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

char *options_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    return text;
}

static void print_help(const char *usage, const struct option_spec *specs)
{
    printf("%s\n", usage);
    for (const struct option_spec *spec = specs; spec->help; spec++) {
        printf("\n  ");
        if (spec->name)
            printf("--%s%s%s", spec->name, spec->argument ? " " : "", spec->argument ? spec->argument : "");
        if (spec->variable)
            printf("%s$%s", spec->name ? ", " : "", spec->variable);
        printf("\n      %s", spec->help);
        if (spec->text && *spec->text)
            printf(" (default %s)", *spec->text);
        if (spec->number && *spec->number >= spec->min)
            printf(" (default %ld)", *spec->number);
    }
    printf("\n");
}

static int set_flag(const struct option_spec *spec, const char *source, const char *value, struct error *err)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT(words); i++) {
        if (!strcasecmp(value, words[i])) {
            *spec->flag = i % 2;
            return 0;
        }
    }
    return fail(err, "invalid_request", "%s must be true or false", source);
}

static int set(const struct option_spec *spec, const char *source, char *value, struct error *err)
{
    if (spec->flag)
        return set_flag(spec, source, options_trim(value), err);
    if (spec->list) {
        if (!*spec->list)
            *spec->list = json_array();
        if (json_array_append_new(*spec->list, json_string(value)))
            return fail(err, "invalid_request", "%s is not UTF-8", source);
    } else if (spec->text) {
        *spec->text = options_trim(value);
    } else {
        char *end;
        errno = 0;
        *spec->number = strtol(options_trim(value), &end, 10);
        if (errno || end == value || *end || *spec->number < spec->min || *spec->number > spec->max)
            return fail(err, "invalid_request", "%s must be a whole number from %ld to %ld", source,
                        spec->min, spec->max);
    }
    return 0;
}

static int set_from_environment(const struct option_spec *spec, struct error *err)
{
    char *value = spec->variable ? getenv(spec->variable) : NULL;
    if (!value || !*value)
        return 0;
    if (!spec->list)
        return set(spec, spec->variable, value, err);
    AUTO_FREE char *items = xstrdup(value);
    for (char *rest = items, *item; (item = strsep(&rest, ","));)
        if (*options_trim(item) && set(spec, spec->variable, options_trim(item), err))
            return -1;
    return 0;
}

/* Returns how many of the arguments it used, or -1. */
static int set_from_arguments(const struct option_spec *specs, int count, char **arguments, struct error *err)
{
    char *flag = arguments[0];
    int length = (int)strcspn(flag, "=");
    char source[64];
    snprintf(source, sizeof source, "%.*s", length, flag);
    const struct option_spec *spec = specs;
    while (spec->help && !(spec->name && !strncmp(source, "--", 2) && !strcmp(spec->name, source + 2)))
        spec++;
    if (!spec->help)
        return fail(err, "invalid_request", "unknown option %s; see --help", source);
    if (flag[length])
        return set(spec, source, flag + length + 1, err) ? -1 : 1;
    if (spec->flag) {
        *spec->flag = true;
        return 1;
    }
    if (count < 2)
        return fail(err, "invalid_request", "%s needs a value", source);
    return set(spec, source, arguments[1], err) ? -1 : 2;
}

int options_parse(const char *usage, const struct option_spec *specs, int argc, char **argv,
                  struct error *err)
{
    /* Help comes first, so that it shows defaults and never a secret from the environment. */
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) {
            print_help(usage, specs);
            exit(0);
        }
    }
    for (const struct option_spec *spec = specs; spec->help; spec++)
        if (set_from_environment(spec, err))
            return -1;

    int kept = 0;
    bool verbatim = false;
    for (int i = 1, used; i < argc; i += used) {
        used = 1;
        if (verbatim || argv[i][0] != '-' || !argv[i][1])
            argv[kept++] = argv[i];
        else if (!strcmp(argv[i], "--"))
            verbatim = true;
        else if ((used = set_from_arguments(specs, argc - i, argv + i, err)) < 0)
            return -1;
    }
    argv[kept] = NULL;
    return kept;
}
