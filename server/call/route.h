/* Routes, and finding them. A route joins an operation of docs/openapi.yaml, which validates its input, to
 * the SQL function of the same name in schema `op`, which api.call runs once the caller is authorized. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

struct call;

enum route_flag {
    ROUTE_AUDIT = 1 << 0,   /* it changes something or touches a sandbox: an allowed call is audited too */
    ROUTE_GATED = 1 << 1,   /* refused during a cutover */
    ROUTE_OWNED = 1 << 2,   /* needs owner headers under `required` isolation */
    ROUTE_PRIMARY = 1 << 3, /* refused to sub-agents and borrowers */
    ROUTE_RAW = 1 << 4,     /* its body is buffered as bytes, in call->data */
    ROUTE_UPLOAD = 1 << 5,  /* its handler reads the body, as a stream */
    ROUTE_FOREIGN = 1 << 6, /* it speaks another protocol: its handler validates the input */
    ROUTE_E2B = 1 << 7,     /* its key comes as E2B's clients send it */
    ROUTE_PRIVATE_BODY = 1 << 8,  /* its body is for the sandbox alone, and never goes to the database */
    ROUTE_DURING_OUTAGE = 1 << 9, /* its handler answers a known operator while the database is away */
    ROUTE_VARIANT = 1 << 15,      /* not in the table; stands for the route with the same operation */
};

struct route {
    const char *method, *path;
    const char *operation; /* the operationId */
    const char *action;    /* what the caller's role must allow; NULL if it needs no key */
    unsigned flags;
    void (*handle)(struct call *call); /* NULL: answer with what the SQL function gives */
    const char *function;              /* NULL: named as the operation */
};

/* The table ends with {0}. It must be given before anything else here is used. */
void route_use_table(const struct route *table);
const struct route *route_table(void);
/* A route's place in the table. */
size_t route_index(const struct route *route);

#define ROUTE_ALLOWED_SIZE 64

/* Finds the route of a request, and adds the path's parameters to `params`. Otherwise lists the methods that
 * the path has, if any. */
const struct route *route_match(const char *method, const char *path, json_t *params,
                                char allowed[ROUTE_ALLOWED_SIZE]);
const struct route *route_named(const char *operation);
/* Percent-encoded text as a string, which may hold any bytes until it has been validated. */
json_t *route_decode(const char *text, size_t size);
/* The route as api.call takes it. Unless it `acts`, the call only reads: it is neither gated nor audited. */
json_t *route_describe(const struct route *route, bool acts);
/* The route's path with these parameters in it, as the audit log shows it. */
json_t *route_resource(const struct route *route, const json_t *params);
/* One line of JSON for each route. */
void route_print(void);
