/* Whom a command talks to, with which key, and in which scope. */
#pragma once

#include "cli/client/client.h"

#include <limits.h>

#define AUTO_SESSION __attribute__((cleanup(session_close)))

/* Zeroed at first. */
struct session {
    struct client client;
    const char *thread, *subject, *scope_id, *owner; /* as the user gave them, or NULL */
    bool json;
    json_t *scope; /* its record, once entered */
    char *settings, *owner_thread;
};

/* Rows of a struct option_spec table. */
#define SESSION_JSON_OPTION(session)                                                                         \
    {                                                                                                        \
        .name = "json", .help = "print JSON", .flag = &(session)->json                                       \
    }
#define SESSION_SCOPE_OPTIONS(session)                                                                       \
    {.name = "thread",                                                                                       \
     .argument = "NAME",                                                                                     \
     .help = "the thread whose scope to use",                                                                \
     .text = &(session)->thread},                                                                            \
        {.name = "subject",                                                                                  \
         .argument = "NAME",                                                                                 \
         .help = "the end user whose thread it is",                                                          \
         .text = &(session)->subject},                                                                       \
        {.name = "scope",                                                                                    \
         .argument = "ID",                                                                                   \
         .help = "the scope to use, by id, or `shared`",                                                     \
         .text = &(session)->scope_id},                                                                      \
    {                                                                                                        \
        .name = "owner", .argument = "ID", .help = "act as this owner, not as the primary one",              \
        .text = &(session)->owner                                                                            \
    }

enum session_key {
    SESSION_TENANT,
    SESSION_OPERATOR,
    SESSION_EITHER, /* the operator's if there is one */
};

enum session_entry {
    SESSION_NAMED,  /* the user must name a scope that exists */
    SESSION_FIND,   /* else that of the thread `default` */
    SESSION_CREATE, /* and a thread that has none gets one */
};

/* Finds the server and the key: in the environment, else in the development stack's file. */
MUST_CHECK int session_open(struct session *session, enum session_key key, struct error *err);
void session_close(struct session *session);

/* Takes a word that is a scope's id, `shared` or a thread's name. */
void session_name_scope(struct session *session, const char *word);
/* Finds the scope, and from then on calls as its owner. `settings`, for a new scope, may be NULL. */
MUST_CHECK int session_enter(struct session *session, enum session_entry entry, json_t *settings,
                             struct error *err);

/* An argument as a JSON string; fails unless it is UTF-8. */
json_t *session_text(const char *text, struct error *err);
