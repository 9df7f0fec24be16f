/* How a worker and the servers know each other when the operator gave it no key, or no certificate. It makes
 * what it lacks, and keeps that in its state folder. An enrolment token has the servers accept its key. Each
 * sync then tells them, under that key, which certificate to expect. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

/* Fails if the settings leave it no way to a key. */
MUST_CHECK int identity_check(struct error *err);
/* Fills in the settings' key and, off loopback, their certificate. */
MUST_CHECK int identity_open(struct error *err);
void identity_close(void);

/* NULL unless it serves a certificate of its own making. */
const char *identity_certificate_digest(void);

bool identity_must_enrol(void);
/* Tries once. `done` gets NULL if the worker is now enrolled. */
void identity_enrol(void (*done)(const struct error *err));
