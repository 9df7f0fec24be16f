/* The addresses that stand in for names inside the sandbox. Only the guest knows them, so they outlast a
 * worker and cost it nothing. Addresses are in host order. */
#pragma once

#include <stdint.h>

#define STAND_INS_MAX 8192 /* past this, the one that was used longest ago is forgotten */

/* The name's address, which is made if it has none. */
uint32_t stand_in_for(const char *name);
/* NULL if no lookup gave this address. The name is valid until the next stand_in_for. */
const char *stand_in_name(uint32_t address);
