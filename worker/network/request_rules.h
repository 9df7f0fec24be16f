/* Rules on the method and path of HTTP requests; see docs/secrets.md. They are matched here alone. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* From the weakest to the strictest. */
enum effect { EFFECT_NONE, EFFECT_ALLOW, EFFECT_PROMPT, EFFECT_DENY };

/* The texts are borrowed from the JSON. */
struct request_rules {
    struct request_rule {
        const char *host;
        int port;              /* the one in `host`, or 0 */
        const json_t *methods; /* NULL for all */
        const char *path;      /* NULL for all */
        char *folded_path;     /* its own; made when it is first needed */
        enum effect effect;
    } * items;
    size_t count;
};

/* `array` is NULL if there are none. */
MUST_CHECK int request_rules_parse(const json_t *array, struct request_rules *rules, struct error *err);
void request_rules_clear(struct request_rules *rules);

/* A rule with no port binds every port of its host. */
bool request_rules_bind(const struct request_rules *rules, const char *host, int port);
/* The first match decides. With none it is EFFECT_DENY, or EFFECT_NONE if no rule binds the host. `path` is
 * in normal form. */
enum effect request_rules_judge(const struct request_rules *rules, const char *host, int port,
                                const char *method, const char *path);

/* For a name whose ports all lead to one place: whether a rule names any port of it, and the strictest of
 * what the rules say at those ports. */
bool request_rules_name_ports(const struct request_rules *rules, const char *host);
enum effect request_rules_judge_named_ports(const struct request_rules *rules, const char *host,
                                            const char *method, const char *path);
