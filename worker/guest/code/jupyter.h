/* Jupyter's messages, which travel as the parts of a ZMTP message. */
#pragma once

#include "paddock/base/id.h"
#include "worker/guest/code/zmtp.h"

struct jupyter_message {
    char type[40];
    char parent[ID_SIZE]; /* the request that it answers, or empty */
    json_t *content;      /* NULL if it was too large, or cannot be read */
};

/* Borrows `content`, and fills in the request's `id`. */
void jupyter_add_request(struct evbuffer *out, const char *key, const char *type, const json_t *content,
                         char id[ID_SIZE]);
/* Whether the reader's message is one of Jupyter's. If so the caller must release its content. */
bool jupyter_parse(const struct zmtp_reader *reader, const char *key, struct jupyter_message *message);
