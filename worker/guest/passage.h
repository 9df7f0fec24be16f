/* One connection that a program in the sandbox has made to the guest, from its accept to its end. */
#pragma once

#include <event2/bufferevent.h>
#include <stdbool.h>
#include <sys/queue.h>

#define PASSAGE_OPENING_SIZE 24

struct passage {
    TAILQ_ENTRY(passage) link;
    struct bufferevent *client, *worker; /* NULL once the relay has them; `worker` also if it is away */
    struct relay *relay;

    /* For relay_local.c */
    struct bufferevent *local;

    /* For relay_direct.c */
    int port;
    char opening[PASSAGE_OPENING_SIZE]; /* the client's first bytes, as a string */
    size_t opened;
    bool client_done;
    struct evbuffer *refusal; /* an HTTP response */
    struct timer *patience;
};

/* Takes both. */
struct passage *passage_new(int client, struct bufferevent *worker);
/* Copies bytes between the client and `far`, which it takes, and frees the passage at the end. */
void passage_carry(struct passage *passage, struct bufferevent *far);
void passage_free(struct passage *passage);
/* Frees those that the worker has refused or ended, and that only their client keeps open. */
void passage_free_spent(void);
size_t passage_count(void);

/* A 503 response of the guest's own, to be freed. */
char *passage_unavailable(const char *reason, const char *detail);
#define PASSAGE_NO_WORKER                                                                                    \
    "worker_unavailable", "the sandbox's worker is restarting or busy; try again shortly"
/* Makes the close of this socket a reset. */
void passage_arm_reset(int fd);
