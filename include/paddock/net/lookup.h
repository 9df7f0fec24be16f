/* Looks up a name's addresses with c-ares, on the event loop. Neither search domains nor /etc/hosts play a
 * part: a name means the same here as it did to the person who allowed it. */
#pragma once

#include "paddock/net/address.h"

struct lookup_answer {
    const struct address *addresses; /* all that the name has, of both families; none has been checked */
    size_t count;
    bool failed; /* for at least one family, no name server gave a usable answer */
};

/* Uses `nameservers` if there are any, else those of `resolv_conf`, which may be NULL for the system's. */
MUST_CHECK int lookup_open(const json_t *nameservers, const char *resolv_conf, struct error *err);
/* Every lookup must have ended or been cancelled. */
void lookup_close(void);

/* `done` is called once, on a later turn of the loop, and the lookup is then gone. It counts against `asker`,
 * which is any text, until its queries have ended, even if it is cancelled before that. */
struct lookup *lookup_start(const char *name, const char *asker,
                            void (*done)(void *arg, const struct lookup_answer *answer), void *arg);
/* Takes NULL. */
void lookup_cancel(struct lookup *lookup);
/* False if half of the lookups that may be under way are, and the asker has more than a few of them. When all
 * are under way, a further one fails. */
bool lookup_has_room(const char *asker);
