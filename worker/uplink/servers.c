#include "worker/uplink/servers.h"

#include "paddock/base/log.h"
#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/http/link_client.h"
#include "paddock/protocol/frame.h"
#include "paddock/protocol/version.h"
#include "worker/base/settings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SYNC_PATH "/internal/sync"
#define REPORT_PATH "/internal/report"
#define POST_SECONDS 10 /* how long reports are posted to a server that has declined a link */
#define RECHECK_PAUSE_SECONDS 2
#define RECHECK_SECONDS 10

struct server {
    const char *url;
    bool matches;       /* its last reply showed our version of the protocol */
    bool linked;        /* its last report went by a link, so the next needs no copy to post instead */
    int logged_version; /* the other version that it was last logged as speaking, or 0 */
    /* When it may be asked if it is back, after no answer or one of another version; else 0. INFINITY while
     * it is being asked. */
    double recheck_at;
    double post_until;
};

/* One request to one server. */
struct exchange {
    struct server *server;
    char *url;
    struct evbuffer *body; /* NULL once it has been sent */
    double seconds;
    servers_done *done;
    void *arg;
    bool vital; /* a sync or an enrolment, without which the worker can do nothing */
};

/* One request that goes from server to server. */
struct post {
    char *path;
    json_t *head;
    double seconds;
    struct server *server;
    size_t tries_left;
    servers_done *done;
    void *arg;
};

static struct server *servers; /* NULL once closed */
static struct server *current;
static size_t count;
static double reached_at;

void servers_open(void)
{
    count = json_array_size(settings.servers);
    current = servers = xcalloc(count * sizeof *servers);
    for (size_t i = 0; i < count; i++)
        servers[i].url = json_string_value(json_array_get(settings.servers, i));
    reached_at = loop_now();
}

void servers_close(void)
{
    free(TAKE(servers));
}

size_t servers_count(void)
{
    return count;
}

struct server *servers_find(const char *url)
{
    for (size_t i = 0; url && i < count; i++)
        if (!strcmp(url, servers[i].url))
            return &servers[i];
    return NULL;
}

const char *servers_url(const struct server *server)
{
    return server->url;
}

static json_t *empty_report(void)
{
    return json_pack("{s:[]}", "items");
}

/* Empty reports find out whether a server is back, so that no real one waits for it to time out again. */
struct server *servers_choose(struct server *preferred)
{
    if (preferred && preferred->recheck_at == 0)
        return preferred;
    if (preferred && preferred != current && loop_now() >= preferred->recheck_at) {
        json_auto_t *nothing = empty_report();
        preferred->recheck_at = INFINITY;
        servers_send(preferred, REPORT_PATH, nothing, NULL, 0, RECHECK_SECONDS, NULL, NULL);
    }
    return current;
}

static struct server *after(const struct server *server)
{
    return &servers[(size_t)(server - servers + 1) % count];
}

/* A refusal such as "not found" is an answer too. */
static bool is_answer(const struct http_reply *reply)
{
    return reply->body || error_status(reply->error.code) < 500;
}

static void note_reply(struct server *server, const struct http_reply *reply)
{
    /* A server that did not answer may be restarting as another version. */
    server->matches = reply->protocol == PROTOCOL_VERSION;
    server->recheck_at = server->matches ? 0 : loop_now() + RECHECK_PAUSE_SECONDS;
    if (server->matches) {
        server->logged_version = 0;
    } else if (protocol_differs(reply->protocol)) {
        if (server->logged_version != reply->protocol)
            log_fields("error", json_pack("{s:s}", "server", server->url), "%s", reply->error.detail);
        server->logged_version = reply->protocol;
    }
}

/* A refusal of one tenant's call is no reason to risk the next server, which may be stalled. A refusal of the
 * worker itself may be this server's fault, as when it is flooded or has the wrong database. */
static bool should_leave(const struct exchange *exchange, const struct http_reply *failure)
{
    return exchange->vital || !exchange->server->matches || !is_answer(failure);
}

static void on_reply(void *arg, const struct http_reply *answer)
{
    AUTO_FREE struct exchange *exchange = arg;
    struct http_reply reply = *answer;
    if (protocol_differs(reply.protocol)) {
        reply.body = NULL;
        protocol_mismatch(&reply.error, "the worker", "the server", reply.protocol);
    }
    if (servers)
        note_reply(exchange->server, &reply);
    if (reply.body)
        reached_at = loop_now();
    else if (servers && exchange->server == current && should_leave(exchange, &reply))
        current = after(current);
    if (exchange->done)
        exchange->done(exchange->arg, &reply);
    if (exchange->body)
        evbuffer_free(exchange->body);
    free(exchange->url);
}

static void transmit(struct exchange *exchange)
{
    http_post(exchange->url, settings.key, TAKE(exchange->body), exchange->seconds, on_reply, exchange);
}

static void on_probed(void *arg, const struct http_reply *reply)
{
    struct exchange *exchange = arg;
    if (servers && reply->body && reply->protocol == PROTOCOL_VERSION) {
        transmit(exchange);
        return;
    }
    struct http_reply failure = *reply;
    if (TAKE(failure.body))
        fail(&failure.error, "unreachable", "the worker is stopping");
    on_reply(exchange, &failure);
}

/* A proxy in front of the server may not pass upgrades on. */
static void on_link_reply(void *arg, const struct http_reply *reply)
{
    struct exchange *exchange = arg;
    if (servers)
        exchange->server->linked = reply->body;
    if (servers && reply->declined)
        exchange->server->post_until = loop_now() + POST_SECONDS;
    if (servers && reply->declined && !protocol_differs(reply->protocol) &&
        evbuffer_get_length(exchange->body))
        transmit(exchange);
    else
        on_reply(exchange, reply);
}

/* A server that does not check versions would act on whatever it is sent. So one that is not known to match
 * first gets an empty report, which means nothing in any version. A sync needs no such probe: it is the
 * heartbeat, which servers of every version must hear. */
void servers_send(struct server *server, const char *path, const json_t *head, const void *data, size_t size,
                  double seconds, servers_done *done, void *arg)
{
    struct exchange *exchange = xcalloc(sizeof *exchange);
    bool is_sync = !strcmp(path, SYNC_PATH);
    *exchange = (struct exchange){
        server, xprintf("%s%s", server->url, path), must(evbuffer_new()), seconds, done, arg, is_sync};
    bool by_link = server->matches && !strcmp(path, REPORT_PATH) && loop_now() >= server->post_until;
    if (!by_link || !server->linked)
        frame_add(exchange->body, head, data, size);
    if (by_link) {
        AUTO_FREE struct link_peer *peer = link_peer_new(server->url, settings.key);
        link_call(peer, "/report", head, data, size, seconds, on_link_reply, exchange);
        return;
    }
    if (server->matches || is_sync) {
        transmit(exchange);
        return;
    }
    json_auto_t *nothing = empty_report();
    AUTO_FREE char *url = xprintf("%s" REPORT_PATH, server->url);
    http_post_frame(url, settings.key, nothing, NULL, 0, seconds, on_probed, exchange);
}

static void on_posted(void *arg, const struct http_reply *reply)
{
    struct post *post = arg;
    if (!is_answer(reply) && servers && --post->tries_left > 0) {
        post->server = after(post->server);
        servers_send(post->server, post->path, post->head, NULL, 0, post->seconds, on_posted, post);
        return;
    }
    if (post->done)
        post->done(post->arg, reply);
    json_decref(post->head);
    free(post->path);
    free(post);
}

void servers_post(const char *path, const json_t *head, double seconds, servers_done *done, void *arg)
{
    struct post *post = xcalloc(sizeof *post);
    *post = (struct post){xstrdup(path), json_incref((json_t *)head), seconds, current, count, done, arg};
    servers_send(post->server, path, head, NULL, 0, seconds, on_posted, post);
}

void servers_sync(const json_t *head, double seconds, servers_done *done, void *arg)
{
    servers_post(SYNC_PATH, head, seconds, done, arg);
}

void servers_enrol(const json_t *head, double seconds, servers_done *done, void *arg)
{
    struct exchange *exchange = xcalloc(sizeof *exchange);
    *exchange = (struct exchange){.server = current,
                                  .url = xprintf("%s/internal/enrol", current->url),
                                  .done = done,
                                  .arg = arg,
                                  .vital = true};
    http_post_frame(exchange->url, settings.enrolment_token, head, NULL, 0, seconds, on_reply, exchange);
}

double servers_silence(void)
{
    return loop_now() - reached_at;
}
