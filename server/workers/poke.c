#include "server/workers/poke.h"

#include "paddock/base/map.h"
#include "server/workers/policy_secrets.h"
#include "server/workers/worker_call.h"

#include <string.h>

/* A worker has at most one poke under way. Any that come meanwhile are sent after it, as one. */
struct poke {
    char *key; /* in `pokes`: the key's id and the URL */
    struct link_peer *peer;
    bool again;
};

static struct map pokes;

static void send_poke(struct poke *poke, json_t *policy);

/* A poke that fails costs a second at most, until the worker's next sync. */
static void on_poked(void *arg, const struct http_reply *reply)
{
    struct poke *poke = arg;
    if (poke->again && reply->body) {
        send_poke(poke, NULL);
        return;
    }
    map_remove(&pokes, poke->key);
    free(poke->key);
    free(poke->peer);
    free(poke);
}

static void send_poke(struct poke *poke, json_t *policy)
{
    json_auto_t *head = json_pack("{s:O*}", "network", policy);
    policy_secrets_open_member(head);
    poke->again = false;
    link_call(poke->peer, "/poke", head, NULL, 0, 2, on_poked, poke);
}

static void on_poke(const char *key_id, const char *url, json_t *policy)
{
    AUTO_FREE char *key = xprintf("%s:%s", key_id, url);
    struct poke *poke = map_get(&pokes, key);
    if (poke) {
        poke->again = true;
        return;
    }
    poke = xcalloc(sizeof *poke);
    *poke = (struct poke){.key = TAKE(key),
                          .peer = worker_peer(&(struct worker_address){.key_id = key_id, .url = url})};
    map_put(&pokes, poke->key, poke);
    send_poke(poke, policy);
}

void poke_open(void)
{
    database_on_poke(on_poke);
}
