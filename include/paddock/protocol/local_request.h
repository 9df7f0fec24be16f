/* Tells whether a request to the proxy is for one of the sandbox's own addresses or names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>

#define LOCAL_REQUEST_MAX 4096 /* bytes that are looked at */

struct local_request {
    struct sockaddr_storage address;
    socklen_t address_size;
    bool tunnel;
    /* Offsets. A request's URL starts at `target`, its path at `path`, and its headers at `fields`. A
     * tunnel's own bytes start at `fields`. */
    size_t target, path, fields;
};

/* Whether a name in lower case is the sandbox's own. */
bool local_is_own_name(const char *name);
/* `text` is the start of the request. False also if too little of it is there. */
bool local_request_parse(const char *text, struct local_request *request);
