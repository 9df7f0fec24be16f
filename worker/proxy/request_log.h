/* One sandbox's rows for reporting.requests, on their way to the database. They go in batches, and are not in
 * the journal: if the proxy dies, its last moments are known only by their connections' rows. */
#pragma once

#include <stdbool.h>

/* All of it is borrowed. An empty text is a null. */
struct request_row {
    const char *connection_id, *command_id, *host;
    int port;
    long number; /* within its connection */
    const char *method, *target;
    int status; /* 0 if the client got none */
    bool allowed;
    const char *reason, *secrets, *approval_id;
    double started_at;
};

struct request_log *request_log_new(const char *scope_id);
/* It is freed once its last rows have been delivered. */
void request_log_release(struct request_log *log);

/* While it is false no request may be judged, so the queue is bounded. */
bool request_log_has_room(const struct request_log *log);
void request_log_add(struct request_log *log, const struct request_row *row);
