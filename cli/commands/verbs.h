/* The tables of verbs, and the verbs that take more than one call. */
#pragma once

#include "cli/commands/resource.h"

/* A row gives only its first members. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define FIELD_ID                                                                                             \
    {                                                                                                        \
        NULL, "/", "ID"                                                                                      \
    }
#define FIELD_NAME                                                                                           \
    {                                                                                                        \
        NULL, "/", "NAME"                                                                                    \
    }
#define FIELD_OF_SUBJECT                                                                                     \
    {                                                                                                        \
        "subject", "?subject", "NAME", "only this end user's"                                                \
    }
#define FIELD_OF_THREAD                                                                                      \
    {                                                                                                        \
        "thread", "?thread_id", "NAME", "only this thread's"                                                 \
    }
#define FIELD_OF_SCOPE                                                                                       \
    {                                                                                                        \
        "scope", "?scope_id", "ID", "only this scope's"                                                      \
    }

extern const struct field verbs_network_fields[], verbs_scope_fields[];

/* verbs_tenant.c: running an installation and a tenant */
extern const struct resource_verb verbs_tenant[], verbs_image[], verbs_worker[], verbs_enrolment_token[],
    verbs_pin[], verbs_key[], verbs_role[], verbs_subject[], verbs_lock[], verbs_audit[], verbs_events[],
    verbs_webhook[], verbs_skill[];
/* verbs_scope.c: working in scopes */
extern const struct resource_verb verbs_scope[], verbs_owner[], verbs_lease[], verbs_service[],
    verbs_context[], verbs_command[], verbs_approvals[], verbs_grants[];
/* checkpoint.c */
extern const struct resource_verb verbs_checkpoint[];
/* secret.c */
extern const struct resource_verb verbs_secret[];
/* share.c */
extern const struct resource_verb verbs_preview[], verbs_link[];
/* usage.c */
extern const struct resource_verb verbs_usage[];
/* template.c */
extern const struct resource_verb verbs_template[];
/* snapshot.c */
extern const struct resource_verb verbs_snapshot[], verb_fork, verb_diff, verb_merge, verb_restore;

int watch_image(struct resource_call *call, struct error *err);
int watch_events(struct resource_call *call, struct error *err);
int watch_approvals(struct resource_call *call, struct error *err);
int run_attach(struct resource_call *call, struct error *err);
int checkpoint_recover_worker(struct resource_call *call, struct error *err);
int usage_list_samples(struct resource_call *call, struct error *err);
int copy_skill(struct resource_call *call, struct error *err);
