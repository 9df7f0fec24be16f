/* Opens a connection to a port of a sandbox, through its worker, under an admission that is at hand. */
#pragma once

#include "server/call/call.h"
#include "server/workers/admission.h"

#include <event2/bufferevent.h>

/* Takes the connection, or gets an error. That is "port_closed" if nothing listens there. */
typedef void port_call_done(void *arg, struct bufferevent *connection, const struct error *err);

/* Acts as `as` does, and begins after `delay` seconds. `done` is called once, on a later turn of the loop,
 * and should call port_call_free. */
struct port_call *port_call_new(const struct call *as, const struct admission *admission, int port,
                                double delay, port_call_done *done, void *arg);
/* At any time. Takes NULL. */
void port_call_free(struct port_call *dial);
