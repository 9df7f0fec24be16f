/* Turns flags and arguments into the members of a request, as a table says. */
#pragma once

#include "paddock/base/options.h"

#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})

enum field_kind {
    FIELD_TEXT,      /* must not be empty */
    FIELD_OR_NULL,   /* text; the empty text gives null */
    FIELD_JSON,      /* a number, true, false, null or an object */
    FIELD_FLAG,      /* true if given */
    FIELD_RESET,     /* null if given */
    FIELD_LIST,      /* repeatable, or with commas; the empty text gives an empty list */
    FIELD_LINES,     /* the same, but a comma does not part them */
    FIELD_VARIABLES, /* NAME=VALUE, or NAME for this process's value; repeatable */
    FIELD_SETTINGS,  /* NAME=JSON, repeatable */
    FIELD_UNSET,     /* NAME, which gets null; repeatable */
    FIELD_MORE,      /* stands for the table `more` */
};

/* A table ends with {0}. */
struct field {
    const char *flag;   /* NULL for an argument, which must be given */
    const char *member; /* in the body, as "limits.cpus"; "?name" in the query; "/" in the path */
    const char *argument, *help;
    enum field_kind kind;
    const struct field *more;
};

#define FIELDS_MAX 40
#define AUTO_FORM __attribute__((cleanup(field_clear)))

/* The fields of one command, and what was given for them. Zeroed at first. */
struct field_form {
    struct option_spec options[FIELDS_MAX + 1]; /* for options_parse */
    size_t option_count, count, argument_count;
    struct {
        const struct field *field;
        const char *text;
        json_t *list;
        bool flag;
    } values[FIELDS_MAX];
    /* After field_fill: */
    json_t *body, *query;
    const char *path_word;
};

void field_add(struct field_form *form, const struct field *fields);
/* Adds options that the caller reads itself. */
void field_add_options(struct field_form *form, const struct option_spec *options);
/* Call it after options_parse, with `argument_count` arguments. */
MUST_CHECK int field_fill(struct field_form *form, char **arguments, struct error *err);
/* The server's refusal names a member; this adds the flag that sets it. Returns -1. */
int field_blame(const struct field_form *form, struct error *err);
void field_clear(struct field_form *form);
