/* What the proxy tells the rest of the worker about a command's connection: that it was refused, is being
 * held, or has been let through. */
#pragma once

#define NOTICE_METHOD_MAX 32
#define NOTICE_PATH_MAX 512

struct egress_notice {
    const char *scope_id, *command_id, *host;
    int port;
    const char *reason;        /* NULL if it was let through */
    const char *approval_id;   /* may be NULL */
    const char *method, *path; /* NULL unless it is about a request that rules have judged */
};
