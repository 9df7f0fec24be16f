/* Storing and removing secrets. A value is sealed here, so the database never has it. */
#pragma once

#include "server/call/call.h"

call_step secrets_put, secrets_delete;
