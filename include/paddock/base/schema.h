/* The database schema that this program was built with. The Makefile generates the values. */
#pragma once

extern const int schema_version;     /* the number of the last file in migrations/ */
extern const char schema_routines[]; /* a digest of server/sql/ */
