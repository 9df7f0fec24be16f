/* Tells a share's visitor why there is nothing to show. */
#pragma once

#include "paddock/http/server.h"

/* Whether a browser is going to show the answer as a page. */
bool notice_is_for_person(const struct http_request *http);
/* Answers with a page for a person, and with a problem document for a program. */
void notice_respond(struct http_request *http, const struct error *err);
