/* A worker's key and certificate, when the operator has not given them. The worker makes what it lacks, and
 * keeps that in its state folder. It uses an enrolment token to have the servers accept its key. Each sync,
 * which is sent under that key, then tells them which certificate to expect. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* Fails if there is no key in the settings or the state folder, and no enrolment token either. */
MUST_CHECK int identity_check(struct error *err);
/* Fills in the settings' key and, off loopback, their certificate. */
MUST_CHECK int identity_open(struct error *err);
void identity_close(void);

/* NULL unless it serves a certificate of its own making. */
const char *identity_certificate_digest(void);

bool identity_must_enrol(void);
/* Tries once. `done` gets NULL if the worker is now enrolled. */
void identity_enrol(void (*done)(const struct error *err));
