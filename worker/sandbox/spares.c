#include "worker/sandbox/spares.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <sys/socket.h>

#define SPARE_SECONDS 2

json_t *spares_identity(const json_t *request)
{
    /* The others run long beside a fork, and may leave much behind in their process. */
    static const char *const ops[] = {"stat", "download", "upload", "read",  "edit",
                                      "list", "mkdir",    "move",   "delete"};
    for (size_t i = 0; i < COUNT(ops); i++)
        if (json_is(request, "op", ops[i]))
            return json_pack("[O?,b]", json_get(request, "user"), json_flag(request, "elevate"));
    return NULL;
}

static struct bufferevent *vacate(struct spare *spare)
{
    json_decref(TAKE(spare->identity));
    return TAKE(spare->connection);
}

static void on_event(struct bufferevent *connection, short what, void *arg)
{
    bufferevent_free(vacate(arg));
}

static void on_read(struct bufferevent *connection, void *arg)
{
    bufferevent_free(vacate(arg));
}

void spares_keep(struct spares *spares, struct bufferevent *connection, json_t *identity)
{
    struct spare *spare = spares->items;
    struct ucred peer;
    while (spare < spares->items + SPARES_MAX && spare->connection)
        spare++;
    if (spare == spares->items + SPARES_MAX || evbuffer_get_length(bufferevent_get_input(connection)) ||
        evbuffer_get_length(bufferevent_get_output(connection)) ||
        getsockopt(bufferevent_getfd(connection), SOL_SOCKET, SO_PEERCRED, &peer,
                   &(socklen_t){sizeof peer})) {
        bufferevent_free(connection);
        return;
    }
    *spare = (struct spare){connection, peer.pid, json_incref(identity)};
    bufferevent_setcb(connection, on_read, NULL, on_event, spare);
    bufferevent_set_timeouts(connection, &(struct timeval){.tv_sec = SPARE_SECONDS}, NULL);
    bufferevent_enable(connection, EV_READ);
}

struct bufferevent *spares_take(struct spares *spares, const json_t *identity)
{
    for (struct spare *spare = spares->items; spare < spares->items + SPARES_MAX; spare++) {
        if (spare->connection && json_equal(spare->identity, identity)) {
            bufferevent_set_timeouts(spare->connection, NULL, NULL);
            return vacate(spare);
        }
    }
    return NULL;
}

void spares_dismiss(struct spares *spares)
{
    for (struct spare *spare = spares->items; spare < spares->items + SPARES_MAX; spare++) {
        if (!spare->connection)
            continue;
        /* libevent closes it only later in this turn, when a command may be starting already. */
        shutdown(bufferevent_getfd(spare->connection), SHUT_RDWR);
        bufferevent_free(vacate(spare));
    }
}

size_t spares_list(const struct spares *spares, pid_t pids[SPARES_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < SPARES_MAX; i++)
        if (spares->items[i].connection)
            pids[count++] = spares->items[i].pid;
    return count;
}
