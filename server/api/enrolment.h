/* POST /internal/enrol: a host shows an enrolment token, and becomes a worker. */
#pragma once

#include "server/call/call.h"

#define ENROLMENT_PATH "/internal/enrol"

void enrolment_receive(struct call *call);
