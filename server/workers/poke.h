/* A poke tells a worker that the database has orders for it, so that it syncs at once. A poke that carries a
 * network policy tells it only to apply that. */
#pragma once

/* From here on, sends the pokes that transactions ask for. */
void poke_open(void);
