/* Matches paths against the rules of .gitignore files, inside the jail. git_helper.h has the requests. */
#pragma once

#include "paddock/protocol/frame.h"

int git_ignore_answer_rules(const struct frame *request, json_t *head, struct evbuffer *data);
int git_ignore_answer_path(const struct frame *request, json_t *head, struct evbuffer *data);
