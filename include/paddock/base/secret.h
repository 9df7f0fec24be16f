/* API keys, keyed hashes and sealed values, on libsodium. */
#pragma once

#include "paddock/base/error.h"

#include <stdbool.h>

#define SECRET_KEY_SIZE 68 /* "pk_", 64 hex digits and a NUL */
#define SECRET_HEX_SIZE 65

void secret_random_hex(char hex[SECRET_HEX_SIZE]);
void secret_new_key(char key[SECRET_KEY_SIZE]);
/* What the database stores in place of a key. Keys are random, so a fast hash is enough. */
void secret_hash(const char *key, char hash[SECRET_HEX_SIZE]);
/* In constant time. NULL and the empty string equal nothing. */
bool secret_equal(const char *a, const char *b);

/* The functions below need the installation's sealing key, 64 hex digits. */
MUST_CHECK int secret_use_sealing_key(const char *hex, struct error *err);
/* A keyed hash of the data. Different purposes give unrelated hashes. */
void secret_mac(const char *purpose, const void *data, size_t size, char mac[SECRET_HEX_SIZE]);
/* Encrypts text, which then opens only with the same `context`. Both results are to be freed. */
char *secret_seal(const char *context, const char *text);
char *secret_open(const char *context, const char *sealed, struct error *err);
