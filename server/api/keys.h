/* The routes that make a key. */
#pragma once

#include "server/call/call.h"

/* Sends the database a new key's hash, and adds the key itself to the answer. */
void keys_create(struct call *call);
