#include "worker/guest/passage.h"

#include "paddock/base/loop.h"
#include "paddock/base/memory.h"
#include "paddock/net/relay.h"

#include <event2/buffer.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#define FAST_CONNECTIONS 8 /* further ones get small buffers, to fit the guest's spare memory */

static TAILQ_HEAD(, passage) all = TAILQ_HEAD_INITIALIZER(all);
static size_t count;

struct passage *passage_new(int client, struct bufferevent *worker)
{
    struct passage *passage = xcalloc(sizeof *passage);
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    passage->client = must(bufferevent_socket_new(loop, client, BEV_OPT_CLOSE_ON_FREE));
    passage->worker = worker;
    TAILQ_INSERT_TAIL(&all, passage, link);
    count++;
    return passage;
}

static void on_end(void *arg)
{
    passage_free(arg);
}

void passage_carry(struct passage *passage, struct bufferevent *far)
{
    passage->relay = relay_new(TAKE(passage->client), far, on_end, passage);
    if (count > FAST_CONNECTIONS)
        relay_limit(passage->relay, 4 * KIB);
}

void passage_free(struct passage *passage)
{
    struct bufferevent *sides[] = {passage->client, passage->worker, passage->local};
    for (size_t i = 0; i < COUNT(sides); i++)
        if (sides[i])
            bufferevent_free(sides[i]);
    if (passage->refusal)
        evbuffer_free(passage->refusal);
    timer_free(passage->patience);
    relay_free(passage->relay);
    TAILQ_REMOVE(&all, passage, link);
    free(passage);
    count--;
}

void passage_free_spent(void)
{
    TAILQ_FOREACH_SAFE (passage, &all, link)
        if (passage->relay && relay_is_spent(passage->relay))
            passage_free(passage);
}

size_t passage_count(void)
{
    return count;
}

char *passage_unavailable(const char *reason, const char *detail)
{
    return xprintf("HTTP/1.1 503 Refused by Paddock: %s\r\nPaddock-Reason: %s\r\nContent-Type: text/plain\r\n"
                   "Connection: close\r\n\r\nPaddock refused this request (%s): %s.\n",
                   reason, reason, reason, detail);
}

void passage_arm_reset(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}
