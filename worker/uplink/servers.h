/* The worker's calls to the servers of --server: which one to use, and when to go on to the next.
 * A call to a server that speaks another version of the protocol fails, and the mismatch is logged here. */
#pragma once

#include "paddock/http/client.h"

struct server;
/* Called once, on a later turn of the loop or from http_client_close. Pass NULL to ignore the answer. */
typedef void servers_done(void *arg, const struct http_reply *reply);

void servers_open(void);
/* Call it before http_client_close, so that the calls which then fail are not tried again. No call may be
 * started afterwards. */
void servers_close(void);

size_t servers_count(void);
/* NULL unless the URL, which may be NULL, is one of --server. */
struct server *servers_find(const char *url);
const char *servers_url(const struct server *server);
/* `preferred`, unless it is NULL, or its last call got no answer or showed another version; or else the
 * server in use. The one in use changes when a call to it fails, or when it refuses a sync or an enrolment.
 * This may start a call, to see if `preferred` is back. */
struct server *servers_choose(struct server *preferred);

/* Posts a frame to a path such as "/internal/report", on this server alone. */
void servers_send(struct server *server, const char *path, const json_t *head, const void *data, size_t size,
                  double seconds, servers_done *done, void *arg);
/* Posts a frame with no data, on each server in turn until one answers. Each has `seconds`. */
void servers_post(const char *path, const json_t *head, double seconds, servers_done *done, void *arg);
/* The same for "/internal/sync", which is sent to a server of any version. */
void servers_sync(const json_t *head, double seconds, servers_done *done, void *arg);
/* Posts a frame to "/internal/enrol" on the server in use, under the enrolment token. */
void servers_enrol(const json_t *head, double seconds, servers_done *done, void *arg);

/* Seconds since a server last answered with 2xx, or since the worker started. */
double servers_silence(void);
