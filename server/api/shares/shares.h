/* Previews and file links; server/sql/shares.sql says what they are. */
#pragma once

#include "server/call/call.h"

/* The handlers of the routes that make and read them. */
call_step shares_create_preview, shares_show;

/* Each returns whether the request is for a preview's host, or for a link, and has then taken it. */
bool preview_receive(struct http_request *http);
bool link_receive(struct call *call);
