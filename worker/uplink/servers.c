#include "worker/uplink/servers.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "worker/base/settings.h"

#include <stdlib.h>
#include <string.h>

struct server {
    const char *url;
};

/* One request to one server. */
struct exchange {
    struct server *server;
    servers_done *done;
    void *arg;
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

struct server *servers_choose(struct server *preferred)
{
    return preferred ? preferred : current;
}

static struct server *after(const struct server *server)
{
    return &servers[(size_t)(server - servers + 1) % count];
}

/* A refusal such as "not found" is an answer too, and another server would give the same. */
static bool is_answer(const struct http_reply *reply)
{
    return reply->body || error_status(reply->error.code) < 500;
}

static void on_reply(void *arg, const struct http_reply *reply)
{
    AUTO_FREE struct exchange *exchange = arg;
    if (reply->body)
        reached_at = loop_now();
    else if (servers && exchange->server == current)
        current = after(current);
    exchange->done(exchange->arg, reply);
}

void servers_send(struct server *server, const char *path, const json_t *head, const void *data, size_t size,
                  double seconds, servers_done *done, void *arg)
{
    struct exchange *exchange = xcalloc(sizeof *exchange);
    *exchange = (struct exchange){server, done, arg};
    AUTO_FREE char *url = xprintf("%s%s", server->url, path);
    http_post_frame(url, settings.key, head, data, size, seconds, on_reply, exchange);
}

static void on_posted(void *arg, const struct http_reply *reply)
{
    struct post *post = arg;
    if (!is_answer(reply) && servers && --post->tries_left > 0) {
        post->server = after(post->server);
        servers_send(post->server, post->path, post->head, NULL, 0, post->seconds, on_posted, post);
        return;
    }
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

double servers_silence(void)
{
    return loop_now() - reached_at;
}
