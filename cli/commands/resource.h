/* Commands of the form `paddock NOUN VERB`, most of which are one row of a table and one call to the API. */
#pragma once

#include "cli/client/session.h"
#include "cli/commands/field.h"

struct resource_call {
    struct session session;
    struct field_form form;
    char *path; /* with its query */
};

/* A table ends with {0}. */
struct resource_verb {
    const char *name, *summary;
    const char *method;
    /* "{}" stands for the argument whose member is "/". "/v1/scopes/{scope}" brings the flags that name a
     * scope. */
    const char *path;
    const struct field *fields;
    const char *columns; /* set for a list */
    long limit;          /* of a list's items unless --limit is given; 0 means all */
    enum session_key key;
    bool by_name;       /* the argument in the path may be a name in place of an id */
    bool discards;      /* a workspace, so the thread `default` is not assumed */
    bool for_approvers; /* who may not read a scope's record, so its id is used as it is given */
    /* Makes the call itself, and returns the exit code or -1. */
    int (*run)(struct resource_call *call, struct error *err);
};

/* Runs the verb in argv[1]; with none, the one called "list". */
int resource_run(const struct resource_verb *verbs, int argc, char **argv, struct error *err);
/* Runs a command that is one verb, whose name is empty. */
int resource_run_verb(const char *noun, const struct resource_verb *verb, int argc, char **argv,
                      struct error *err);
/* Prints a record as the user asked for it. */
void resource_print(const struct resource_call *call, json_t *record);
/* The path with these parameters added; a list is repeated. To be freed. */
char *resource_with_query(const char *path, json_t *query);
