/* getaddrinfo is used so that a name means what it does to psql on this host. It cannot be interrupted, so
 * each look-up has a thread that nobody joins, and that shares only a pipe with the loop. A name has one at a
 * time. */
#include "paddock/net/resolver.h"

#include "paddock/base/loop.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_SECONDS 1       /* then the last known addresses are used */
#define FIRST_PATIENCE_SECONDS 5 /* with none known; then the URL's next host gets its turn */

struct answer {
    struct resolver_addresses addresses;
    struct error err; /* if there are none */
};
_Static_assert(sizeof(struct answer) <= PIPE_BUF, "an answer must arrive whole");

struct question {
    char name[RESOLVER_NAME_SIZE];
    int pipe;
};

struct resolver_name {
    TAILQ_ENTRY(resolver_name) link;
    TAILQ_HEAD(, resolver_wait) waits;
    char *text;
    struct answer known;
    struct event *answered; /* while a look-up is under way */
    struct timer *timer;
    double deadline;
};

static TAILQ_HEAD(, resolver_name) names = TAILQ_HEAD_INITIALIZER(names);

bool resolver_is_address(const char *name)
{
    struct in6_addr number;
    return inet_pton(AF_INET, name, &number) == 1 || inet_pton(AF_INET6, name, &number) == 1;
}

int resolver_look_up(const char *name, struct resolver_addresses *addresses, struct error *err)
{
    struct addrinfo *found;
    int code = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    addresses->count = 0;
    if (code)
        return fail(err, code == EAI_NONAME || code == EAI_NODATA ? "not_found" : "unreachable",
                    "look up %s: %s", name, gai_strerror(code));
    for (const struct addrinfo *one = found; one && addresses->count < RESOLVER_ADDRESSES_MAX;
         one = one->ai_next)
        if (!getnameinfo(one->ai_addr, one->ai_addrlen, addresses->items[addresses->count],
                         RESOLVER_ADDRESS_SIZE, NULL, 0, NI_NUMERICHOST))
            addresses->count++;
    freeaddrinfo(found);
    return addresses->count ? 0 : fail(err, "not_found", "look up %s: it has no address", name);
}

static void *look_up(void *arg)
{
    AUTO_FREE struct question *question = arg;
    AUTO_CLOSE int fd = question->pipe;
    struct answer answer = {0};
    if (resolver_look_up(question->name, &answer.addresses, &answer.err))
        answer.addresses.count = 0;
    (void)!write(fd, &answer, sizeof answer); /* it fails only if the program is stopping */
    return NULL;
}

static void tell_waits(void *arg)
{
    struct resolver_name *name = arg;
    bool found = name->known.addresses.count;
    TAILQ_FOREACH_SAFE (wait, &name->waits, link) {
        resolver_cancel(wait);
        wait->done(wait->arg, found ? &name->known.addresses : NULL, found ? NULL : &name->known.err);
    }
}

static void stop_listening(struct resolver_name *name)
{
    if (!name->answered)
        return;
    int fd = event_get_fd(name->answered);
    event_free(TAKE(name->answered));
    close(fd);
}

static void on_answer(int fd, short what, void *arg)
{
    struct resolver_name *name = arg;
    struct answer answer;
    if (read(fd, &answer, sizeof answer) == sizeof answer) {
        name->known.err = answer.err;
        if (answer.addresses.count || !strcmp(answer.err.code, "not_found"))
            name->known.addresses = answer.addresses;
    }
    stop_listening(name);
    timer_set(name->timer, 0);
}

static void start(struct resolver_name *name)
{
    int ends[2];
    pthread_t thread;
    name->deadline = loop_now() + (name->known.addresses.count ? PATIENCE_SECONDS : FIRST_PATIENCE_SECONDS);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK)) {
        fail_errno(&name->known.err, "look up %s", name->text);
        return;
    }
    name->answered = must(event_new(loop, ends[0], EV_READ, on_answer, name));
    event_add(name->answered, NULL);
    struct question *question = xcalloc(sizeof *question);
    snprintf(question->name, sizeof question->name, "%s", name->text);
    question->pipe = ends[1];
    if (pthread_create(&thread, NULL, look_up, question)) {
        fail(&name->known.err, "internal", "look up %s: no thread could be started", name->text);
        close(ends[1]);
        free(question);
        return;
    }
    pthread_detach(thread);
    fail(&name->known.err, "unreachable", "look up %s: no answer in time", name->text);
}

static struct resolver_name *find_or_add(const char *text)
{
    struct resolver_name *name;
    TAILQ_FOREACH (name, &names, link)
        if (!strcmp(name->text, text))
            return name;
    name = xcalloc(sizeof *name);
    name->text = xstrdup(text);
    name->timer = timer_new(tell_waits, name);
    TAILQ_INIT(&name->waits);
    TAILQ_INSERT_TAIL(&names, name, link);
    return name;
}

void resolver_ask(struct resolver_wait *wait, const char *name)
{
    wait->name = find_or_add(name);
    TAILQ_INSERT_TAIL(&wait->name->waits, wait, link);
    if (!wait->name->answered)
        start(wait->name);
    double left = wait->name->deadline - loop_now();
    timer_within(wait->name->timer, left > 0 ? left : 0);
}

void resolver_cancel(struct resolver_wait *wait)
{
    struct resolver_name *name = TAKE(wait->name);
    if (name)
        TAILQ_REMOVE(&name->waits, wait, link);
}

void resolver_close(void)
{
    TAILQ_FOREACH_SAFE (name, &names, link) {
        while (!TAILQ_EMPTY(&name->waits))
            resolver_cancel(TAILQ_FIRST(&name->waits));
        stop_listening(name);
        timer_free(name->timer);
        free(name->text);
        free(name);
    }
    TAILQ_INIT(&names);
}
