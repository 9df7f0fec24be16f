/* Tells the database which connections of a sandbox are waiting for a person, so that an approval can say so.
 */
#pragma once

struct connection_set;

struct holds *holds_new(const struct connection_set *connections);
/* Call it once the connections have been dropped. */
void holds_free(struct holds *holds);
/* Call it when what is held may have changed. The report is made later, from the loop. */
void holds_changed(struct holds *holds);
